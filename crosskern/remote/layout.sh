# Find crosskern's folder
# $1 is the profile's deploy folder and $2 the layout's format. Nothing is written until `claim`.

refuse() {
    echo "@refused $*"
    exit 1
}

check_home() {
    [ -e "$home" ] || [ -L "$home" ] || return 0
    [ -d "$home" ] && [ -O "$home" ] && [ ! -L "$home" ] || refuse foreign "$home"
    if [ ! -e "$home/.made-by-crosskern" ]; then
        # An empty folder is what a claim leaves when it is cut short. Another may be under way.
        [ -z "$(ls -A "$home")" ] || [ -e "$home/.made-by-crosskern" ] || refuse foreign "$home"
    fi
    found=
    { read -r found <"$home/format"; } 2>/dev/null
    case $found in '' | *[!0-9]*) found= ;; "$format") ;; *) refuse format "$found" ;; esac
}

claim() {
    [ "$found" ] && return
    # Undeploy removes as many folders above ours as had to be made for it.
    above=$folder made=0
    while [ "$above" ] && [ ! -e "$above" ]; do above=${above%/*} made=$((made + 1)); done
    (umask 022 && mkdir -p "$home") || refuse unwritable "$home"
    check_home
    { true >>"$home/.made-by-crosskern" && echo "$format" >"$home/format"; } ||
        refuse unwritable "$home"
    [ "$made" = 0 ] || echo "$made" >"$home/.made-by-crosskern"
    found=$format
}

case $1 in /*) folder=${1%/} ;; .) folder=${PWD%/} ;; *) folder=${PWD%/}/$1 ;; esac
format=$2 found= uid=
{ while read -r key uid _ && [ "$key" != Uid: ]; do :; done </proc/self/status; } 2>/dev/null
home=$folder/crosskern-${uid:-$(id -u)}
check_home
