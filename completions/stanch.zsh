#compdef stanch
# Completes stanch's commands and options, from what its --help prints.

_stanch() {
    local stanch=${~words[1]} job=${words[(i)--]}
    local -a choices
    if ((job < CURRENT)); then
        shift $job words
        ((CURRENT -= job))
        _normal
    elif ((CURRENT == 2)); then
        choices=(${(f)"$($stanch --help | sed -n 's/^  stanch \([a-z]*\).*   *\(.*\)/\1:\2/p')"})
        _describe command choices
    elif [[ $PREFIX == -* ]]; then
        choices=(${(f)"$($stanch $words[2] --help 2>/dev/null | sed -n 's/^  \(-[-a-z]*\).*  \([^ ].*\)/\1:\2/p')"})
        choices+=('--help:describe this command')
        _describe option choices
    elif [[ $words[CURRENT-1] == --format ]]; then
        compadd text json
        [[ $words[2] != report ]] || compadd html heapsnapshot pprof
    elif [[ $words[CURRENT-1] == --stop-signal ]]; then
        _signals
    elif [[ $words[2] == explain ]]; then
        compadd ${(f)"$($stanch explain | sed -n 's/^\([a-z][-a-z]*\) .*/\1/p')"}
    elif [[ $words[2] == completions ]]; then
        compadd bash zsh
    elif [[ $words[2] == attach && $words[CURRENT-1] != -* ]]; then
        _pids
    else
        _files
    fi
}

# As a file in $fpath this is the function itself, and otherwise it is sourced.
if [[ $funcstack[1] == _stanch ]]; then _stanch "$@"; else compdef _stanch stanch; fi
