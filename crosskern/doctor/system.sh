# Change the system, or undo that
# $1 is this script, $2 "apply" or "undo", $3 the journal's folder and $4 a batch. For "apply" the
# rest are steps: kind, path and content. Each step has a numbered folder in the journal, written
# before anything changes. What a step replaces keeps its inode, under another name in its folder.
action=$2 journal=$3 batch=$4
FORMAT=1
AUX=/var/cache/ldconfig/aux-cache
PATH=$PATH:/sbin:/usr/sbin
umask 022

refuse() {
    echo "@refused $*"
    exit 1
}

if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null || refuse root
    sudo -n true 2>/dev/null && exec sudo -n sh -c "$1" crosskern "$@"
    IFS= read -r password || refuse password
    exec sudo -S -p '' sh -c "$1" crosskern "$@" <<END
$password
END
fi
shift 4

if [ -s "$journal/journal" ]; then
    read -r found <"$journal/journal"
    [ "$found" = "format $FORMAT" ] || refuse format "$found"
fi

exists() {
    [ -e "$1" ] || [ -L "$1" ]
}

permissions() {
    set -- $(ls -lnd "$1")
    echo "$1 $4"
}

load() {
    step=$1
    { read -r owner && read -r kind && IFS= read -r path; } <"$step/step" || return
    draft=${path%/*}/.crosskern-$owner-${step##*/}.new
    kept=${draft%.new}.kept
    content=$(cat "$step/content")
}

# ldconfig also rewrites a cache of its own, which no option turns off.
put_back_aux() {
    [ -e "$step/aux-noted" ] || return 0
    if [ -e "$step/aux" ]; then cp -p "$step/aux" "$AUX"; else rm -f "$AUX"; fi
    [ ! -e "$step/aux-folder-absent" ] || rmdir "${AUX%/*}" 2>/dev/null
    rm -f "$step/aux-noted"
}

# Whether the new cache only adds names: a second libc or libcrypto could lock everyone out.
only_adds() {
    { "$content" -p -C "$path" 2>/dev/null; echo @new; "$content" -p -C "$draft"; } | awk '
        $0 == "@new" { fresh = 1 }
        !/ => / { next }
        !fresh { old[$0]; next }
        { copies[$1]++; now[$0]; if (!($0 in old)) added[$1] }
        END {
            for (name in added) if (copies[name] > 1) exit 1
            for (line in old) if (!(line in now)) exit 1
        }'
}

build_cache() {
    [ -d "${AUX%/*}" ] || : >"$step/aux-folder-absent"
    [ ! -e "$AUX" ] || cp -p "$AUX" "$step/aux" || return
    : >"$step/aux-noted"
    "$content" -X -C "$draft" >&2 && put_back_aux || return
    only_adds || refuse cache
    cp "$draft" "$step/written"
}

# With a second name for the file, even a power cut never finds `path` absent.
set_aside() {
    if [ "$kind" != remove ] && [ -f "$path" ] && [ ! -L "$path" ]; then
        ln "$path" "$kept" 2>/dev/null && return
    fi
    mv "$path" "$kept"
}

begin() {
    : >"$step/begun" && sync
}

perform() {
    case $kind in
        folder) exists "$path" || { begin && mkdir "$path"; }; return ;;
        mode)
            set -- $content
            begin && chgrp "$2" "$path" && chmod "$1" "$path" || return
            permissions "$path" >"$step/written"
            return ;;
        link) ln -s "$content" "$draft" ;;
        file) cp "$step/content" "$step/written" && cat "$step/content" >"$draft" ;;
        cache) build_cache ;;
        remove) : >"$draft" ;;
    esac || return
    ! exists "$path" || : >"$step/replaces" || return
    begin || return
    ! exists "$path" || set_aside || return
    if [ "$kind" = remove ]; then rm "$draft"; else mv -f "$draft" "$path"; fi
}

still_ours() {
    case $kind in
        link) [ -L "$path" ] && [ "$(readlink "$path")" = "$content" ] ;;
        remove) ! exists "$path" ;;
        *) [ ! -L "$path" ] && cmp -s "$path" "$step/written" ;;
    esac
}

revert() {
    put_back_aux
    if [ ! -e "$step/begun" ]; then
        :
    elif [ "$kind" = folder ]; then
        ! exists "$path" || rmdir "$path" 2>/dev/null || echo "@left $path"
    elif [ "$kind" = mode ]; then
        set -- $content
        if [ -s "$step/written" ] && [ "$(permissions "$path")" != "$(cat "$step/written")" ]; then
            echo "@left $path"
        else
            chgrp "$4" "$path" && chmod "$3" "$path" && echo "@restored $path" || return
        fi
    elif [ -e "$step/replaces" ] && ! exists "$kept"; then
        # Not yet replaced, or restored by an undo that was cut off, or someone deleted our copy.
        exists "$draft" || ! still_ours || echo "@lost $path"
    elif exists "$draft"; then
        if [ "$path" -ef "$kept" ]; then
            rm -f "$kept" || return
        elif exists "$kept" && ! exists "$path"; then
            mv "$kept" "$path" && echo "@restored $path" || return
        fi
    elif still_ours && exists "$kept"; then
        mv -f "$kept" "$path" && echo "@restored $path" || return
    elif still_ours; then
        rm -f "$path" && echo "@removed $path" || return
    elif [ "$kind" = cache ]; then
        rebuild=$content # Someone has run ldconfig since: the old cache would lose their libraries.
        rm -f "$kept"
    elif exists "$path" || exists "$kept"; then
        echo "@left $path"
    fi
    ! exists "$kept" || echo "@kept $kept"
    ! exists "$draft" && ! exists "$draft~" || rm -f "$draft" "$draft~"
}

apply() {
    mkdir -p "$journal" && echo "format $FORMAT" >"$journal/journal" || refuse journal "$journal"
    number=1000
    for step in "$journal"/[0-9]*; do
        [ ! -d "$step" ] || number=${step##*/}
    done
    first=$((number + 1))
    while [ $# -ge 3 ]; do
        number=$((number + 1))
        mkdir "$journal/$number" && printf '%s' "$3" >"$journal/$number/content" &&
            printf '%s\n' "$batch" "$1" "$2" >"$journal/$number/step" || refuse journal "$journal"
        shift 3
    done
    while [ "$first" -le "$number" ]; do
        load "$journal/$first" && perform || refuse step "$path"
        first=$((first + 1))
    done
    sync
}

undo() {
    numbers= rebuild=
    for step in "$journal"/[0-9]*; do
        [ ! -d "$step" ] || numbers="${step##*/} $numbers"
    done
    for number in $numbers; do
        if load "$journal/$number" 2>/dev/null; then
            [ -z "$batch" ] || [ "$batch" = "$owner" ] || continue
            revert || refuse step "$path"
            sync
        fi
        rm -f "$step/step" && rm -rf "$step" || refuse journal "$journal"
    done
    [ -z "$rebuild" ] || { "$rebuild" -X >&2 && echo "@rebuilt /etc/ld.so.cache"; }
    set -- "$journal"/[0-9]*
    [ -d "$1" ] || rm -rf "$journal"
}

"$action" "$@" && echo @done
