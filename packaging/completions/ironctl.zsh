#compdef ironctl
# ironctl itself says what fits, from its table of commands.
local -a lines
lines=(${(f)"$(${${(Q)words[1]}/#\~\//$HOME/} --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
compset -P 1 '--[^=]#='
case $lines[1] in
:files) _files ;;
:directories) _files -/ ;;
*)
  lines=(${${lines%$'\t'}/$'\t'/:})
  _describe ironctl lines
  ;;
esac
