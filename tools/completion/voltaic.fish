# The programs list the candidates themselves, and fish adds files.
function __voltaic_candidates
    set -l words (commandline -opc)
    set -l partial (commandline -ct)
    $words[1] --complete $words[2..] "$partial" 2>/dev/null
end
complete -c voltaic -c voltaic-rt -a '(__voltaic_candidates)'
