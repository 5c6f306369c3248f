# ironctl itself says what fits, from its table of commands.
function __ironctl_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l current (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex '^~/' $HOME/ -- $words[1])
    set -l lines ($program --complete $words[2..] "$current" 2>/dev/null)
    set -l flag (string match --regex -- '^--[^=]+=' "$current")
    set -l value (string replace --regex -- '^--[^=]+=' '' "$current")
    switch "$lines[1]"
        case :files
            set lines (__fish_complete_path "$value")
        case :directories
            set lines (__fish_complete_directories "$value")
    end
    string join \n -- "$flag"$lines
end
complete --command ironctl --no-files --arguments '(__ironctl_complete)'
