#compdef voltaic voltaic-rt
# The programs list the candidates themselves. Where they have none, zsh offers files.
local -a candidates
candidates=(${(f)"$(${~words[1]} --complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
compadd -a candidates || _files
