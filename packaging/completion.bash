# Completion for loadnorm. Commands and options come from its help, and pipelines from the config.

_loadnorm_pipelines() {
    local i config=config.ini
    for ((i = 2; i < COMP_CWORD - 1; i++)); do
        [[ ${COMP_WORDS[i]} == -c || ${COMP_WORDS[i]} == --config ]] && config=${COMP_WORDS[i + 1]}
    done
    "$1" check -c "$config" 2>/dev/null | sed -n 's/^\[pipelines\.\(.*\)\]$/\1/p'
}

_loadnorm_words() {
    local program=$1 word=$2 previous=$3 command=${COMP_WORDS[1]}
    if ((COMP_CWORD == 1)); then
        "$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p'
    elif [[ $word == -* ]]; then
        "$program" "$command" --help 2>/dev/null | sed -n '/^Options:/,/^$/s/^[^a-z]*\(., \)\{0,1\}\(--[a-z-]*\).*/\2/p'
    else
        case $command/$previous in
        */--format) echo json etf ;;
        */--layout) echo lines values array ;;
        */--to) echo beginning end ;;
        */-p | */--pipeline) _loadnorm_pipelines "$program" ;;
        */--schema | schema/show | schema/export) "$program" schema list | cut -d ' ' -f 1 ;;
        */-c | */--config | */--from) ;;
        schema/schema) echo list show export ;;
        position/position) echo show reset ;;
        route/route) echo add remove list test ;;
        run/* | replay/* | position/*) _loadnorm_pipelines "$program" ;;
        esac
    fi
}

_loadnorm() {
    mapfile -t COMPREPLY < <(compgen -W "$(_loadnorm_words "$@")" -- "$2")
}

complete -o default -F _loadnorm loadnorm
