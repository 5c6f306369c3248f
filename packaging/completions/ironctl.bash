# shellcheck shell=bash
# ironctl itself says what fits, from its table of commands.
_ironctl() {
  local current=$2 words=() word candidate i
  # Bash splits words at = and :, so they are joined again where no blank lay between.
  local line=${COMP_LINE:0:COMP_POINT}
  line=${line#*"${COMP_WORDS[0]}"}
  for ((i = 1; i <= COMP_CWORD; i++)); do
    word=${COMP_WORDS[i]}
    if [[ $line == [[:space:]]* || ${#words[@]} == 0 ]]; then words+=("$word"); else words[-1]+=$word; fi
    line=${line#*"$word"}
  done
  COMPREPLY=()
  while IFS=$'\t' read -r candidate _; do
    case $candidate in
    :files) compopt -o default ;;
    :directories) compopt -o dirnames ;;
    "$current"*) COMPREPLY+=("$candidate") ;;
    esac
  done < <("${1/#\~\//$HOME/}" --complete "${words[@]}" 2>/dev/null)
}
complete -F _ironctl ironctl
