# git carries on when it cannot replace a read-only file, and leaves a branch half switched. So look first.
git() {
    local words=("$@") before=() word range top file
    while [[ ${1-} == -* ]]; do
        if [[ $1 == -[Cc] && $# -gt 1 ]]; then before+=("$1"); shift; fi
        before+=("$1"); shift
    done
    case " $* " in
        *" -- "?*) ;;
        " checkout "* | " switch "* | " reset"*" --hard "*) range=.. ;;
        " merge "* | " rebase "*) range=... ;;
    esac
    if [[ ${range-} ]] && top=$(command git "${before[@]}" rev-parse --show-toplevel 2> /dev/null); then
        for word in "${@:2}"; do
            [[ $word == - ]] && word='@{-1}'
            [[ $word == -* ]] && continue
            [[ $1 == checkout && $# -gt 2 && $2 != -* && ${!#} != -* ]] && break  # files from a commit
            while IFS= read -rd '' file; do
                word=$top/$file
                while [[ ! -e $word && $word == /*/* ]]; do word=${word%/*}; done
                if [[ ! -w $word && ! -L $word ]]; then
                    echo "git $1 did not run, since it would change $file: Read-only file system" >&2
                    return 1
                fi
            done < <(command git -C "$top" diff --name-only --no-renames -z "HEAD$range$word" -- 2> /dev/null)
        done
    fi
    command git "${words[@]}"
}
unset BASH_ENV
