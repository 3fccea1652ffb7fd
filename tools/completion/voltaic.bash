# The programs list the candidates themselves. Where they have none, bash offers files.
_voltaic() {
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _voltaic voltaic voltaic-rt
