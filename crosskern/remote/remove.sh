# Remove what is no longer needed

# discard RELEASE: only what it came with, since people run programs by hand in its folder.
discard() {
    old=$1 program=${1%/releases/*}
    set -- "$old/.sums" "$old/.previous" "$old/.links" "$old/.release.json" "$old/${program##*/}"
    [ -r "$old/.parts" ] && while IFS= read -r part; do
        case $part in '' | . | .. | */*) ;; *) set -- "$@" "$old/$part" ;; esac
    done <"$old/.parts"
    rm -rf "$@" "$old/.parts"
    rmdir "$old" 2>/dev/null
}

running() {
    { IFS= read -r part <"$1/.parts"; } 2>/dev/null
    for process in /proc/[0-9]*; do
        { [ "$process/fd/9" -ef "$1" ] || [ "$process/exe" -ef "$1/$part" ]; } && return
    done
    return 1
}

# prune KEEP SHELF: spare the current release, those before it up to KEEP, and any that runs.
prune() {
    keep=$1 shelf=$space/$2 spared=
    set -- "$shelf"/releases/[0-9]*
    [ $# -gt "$keep" ] || return 0
    # Listed first and asked second: a release that another session is publishing is never lost.
    for entry in "$space"/work/*.stage; do [ -e "$entry" ] && return; done
    named "$shelf/current" || return 0
    while [ "$keep" -gt 0 ] && [ "$name" ]; do
        spared="$spared $name " keep=$((keep - 1))
        named "$shelf/releases/$name/.previous"
    done
    for entry; do
        case $spared in *" ${entry##*/} "*) ;; *) running "$entry" || discard "$entry" ;; esac
    done
    return 0
}

# trim KIB OWNER SPARED...: drop the least recently used stored files that no release holds, until
# the rest fit; unless a program other than process OWNER may be about to read one.
trim() {
    room=$1 owner=$2 spared=" $* "
    set -- "$space"/files/* "$space"/files/.upload-*
    [ -e "$1" ] || [ -e "$2" ] || return 0
    doomed=$(ls -lnt "$space/files" | while read -r _ links _ _ size rest; do
        case $links$spared in *" ${rest##* } "*) ;; "1 "*)
            [ $((room -= (size + 1023) / 1024)) -ge 0 ] || echo "${rest##* }" ;;
        esac
    done)
    holding 8 "$space"
    case $holders in " $$" | " $$ $owner" | " $owner $$") doomed="$doomed .upload-*" ;; esac
    holding 7 "$space/files"
    case $holders in '' | " $owner") ;; *) return 0 ;; esac
    (cd "$space/files" && rm -f -- $doomed) 2>/dev/null || :
}

remove_shelf() {
    [ -d "$1" ] || return 0
    echo "@removed ${1#"$space"/}"
    rm -f "$1/current" "$1/held" || refuse unwritable "$home"
    for entry in "$1"/releases/[0-9]*; do [ -d "$entry" ] && discard "$entry"; done
    rmdir "$1/releases" "$1" 2>/dev/null || [ ! -e "$1" ] || echo "@left $1"
}

remove_project() {
    for shelf in "$space"/programs/* "$space"/exec/*; do remove_shelf "$shelf"; done
    sweep
    rm -rf "$space/files" "$space/kernels" "$space"/work/*.draft || refuse unwritable "$home"
    rmdir "$space/programs" "$space/exec" "$space/work" "$space" 2>/dev/null
    for entry in "$space"/work/*; do [ -e "$entry" ] && echo "@running $entry"; done
}

# undeploy SCOPE [SHELF...]: the scope is "shelves", "project" or "account".
undeploy() {
    scope=$1
    shift
    if [ -e "$home/.made-by-crosskern" ]; then
        for shelf; do remove_shelf "$space/$shelf"; done
        rmdir "$space/programs" "$space/exec" 2>/dev/null
        if [ "$scope" = account ]; then
            for space in "$home"/project-*; do [ -L "$space" ] || remove_project; done
        elif [ "$scope" = project ] || { [ ! -e "$space/programs" ] && [ ! -e "$space/exec" ]; }; then
            remove_project
        fi
        remove_home
    fi
    [ -z "$(ls -A "$home/doctor/system" 2>/dev/null)" ] || echo "@journal $home/doctor/system"
}

# Other accounts share the lock, so it goes only while nobody holds it or waits for it.
remove_lock() {
    [ -O "$1" ] && [ -r /proc/locks ] || return 0
    set -- "$1" $(ls -i "$1")
    while read -r entry; do case $entry in *":$2 "*) return 0 ;; esac; done </proc/locks
    rm -f "$1"
}

# What all projects share goes with the last of them.
remove_home() {
    for entry in "$home"/project-*; do [ -e "$entry" ] && return; done
    remove_lock "$locks/crosskern-gpu.lock"
    for entry in "$home"/doctor/* "$home"/doctor/.[!.]*; do
        [ "$entry" = "$home/doctor/system" ] || rm -rf "$entry"
    done
    rmdir "$home/doctor/system" "$home/doctor" 2>/dev/null
    for entry in "$home"/* "$home"/.[!.]*; do
        case ${entry##*/} in format | .made-by-crosskern) ;; *) [ -e "$entry" ] && return ;; esac
    done
    { read -r made <"$home/.made-by-crosskern"; } 2>/dev/null
    case $made in '' | *[!0-9]*) made=0 ;; esac
    rm -f "$home/format" "$home/.made-by-crosskern"
    above=$home
    while rmdir "$above" 2>/dev/null && [ $((made -= 1)) -ge 0 ]; do above=${above%/*}; done
}
