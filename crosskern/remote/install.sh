# Put releases in place
# Paths are relative to the project's folder, and the stage mirrors them.

# accept RELEASE...: each must be whole.
accept() {
    for release; do
        cd "$stage/$release" || refuse unpacking "$home"
        verdict=$(verify)
        case $verdict in
        *@damaged*) refuse unpacking "$home" ;;
        *@dangling*) refuse dangling "${verdict##*@dangling }" ;;
        esac
        # A release that mends its damaged twin takes that one's place in the history.
        shelf=${release%/releases/*}
        named "$space/$shelf/current" && [ "${name#*-}" = "${release##*-}" ] &&
            named "$space/$shelf/releases/$name/.previous"
        echo "$name" >.previous || refuse unwritable "$home"
    done
    cd "$login"
}

# Newer tools write just the named files, or with -f their file system. Older ones write all.
flush() {
    (cd "$space" && sync "$@" 2>/dev/null) || sync
}

# publish RELEASE...: the second rename is the switch, and nothing before it changes what runs.
publish() {
    shelves=
    for release; do
        shelf=${release%/releases/*}
        shelves="$shelves $shelf $shelf/releases"
        [ -d "$space/$shelf/releases" ] || (umask 022 && mkdir -p "$space/$shelf/releases") ||
            refuse unwritable "$home"
        # The name holds the hash, so a folder that is already there is another session's twin.
        [ -e "$space/$release/.sums" ] || mv "$stage/$release" "$space/$shelf/releases/" ||
            [ -e "$space/$release/.sums" ] || refuse unwritable "$home"
    done
    flush $shelves
    for release; do
        shelf=${release%/releases/*}
        mv -f "$stage/$shelf/current" "$space/$shelf/current" || refuse unwritable "$home"
        [ ! -e "$space/$shelf/held" ] || rm -f "$space/$shelf/held"
    done
    flush $shelves
    rm -rf "$stage"
    trap - EXIT
}

# Keep the stage as it is, for as long as this process lives.
draft() {
    mv "$stage" "$space/work/$$.draft"
}

# point SHELF RELEASE: switch back, and hold there.
point() {
    settle
    { echo "$2" >>"$space/$1/held" && echo "$2" >"$space/work/$$.current"; } ||
        refuse unwritable "$home"
    flush "$1/held" "work/$$.current"
    mv -f "$space/work/$$.current" "$space/$1/current" || refuse unwritable "$home"
    flush "$1"
}
