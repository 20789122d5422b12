# Completes stanch's commands and options, from what its --help prints.

_stanch_words() {
    local command=${COMP_WORDS[1]} stanch=${COMP_WORDS[0]/#\~/$HOME}
    if ((COMP_CWORD == 1)); then
        "$stanch" --help | sed -n 's/^  stanch \([a-z]*\).*/\1/p'
        echo --help --version
    elif [[ $1 == -* ]]; then
        "$stanch" "$command" --help 2>/dev/null | sed -n 's/^  \(-[-a-z]*\).*/\1/p'
        echo --help
    elif [[ $2 == --format ]]; then
        echo text json
        [[ $command == report ]] && echo html heapsnapshot pprof
    elif [[ $2 == --stop-signal ]]; then
        compgen -A signal SIG
    elif [[ $command == explain ]]; then
        "$stanch" explain | sed -n 's/^\([a-z][-a-z]*\) .*/\1/p'
    elif [[ $command == completions ]]; then
        echo bash zsh
    fi
}

# With no words, bash falls back on file names. What follows `--` is the job's own command.
_stanch() {
    local place
    COMPREPLY=()
    for ((place = 2; place < COMP_CWORD; place++)); do
        [[ ${COMP_WORDS[place]} == -- ]] || continue
        ((place + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$2")
        return 0
    done
    mapfile -t COMPREPLY < <(compgen -W "$(_stanch_words "$2" "$3")" -- "$2")
}

complete -o default -o bashdefault -F _stanch stanch
