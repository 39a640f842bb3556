# Answer requests about one project's releases
# After layout.sh. $3 names the project's folder, and $5 is the first request. $4 starts every later
# one, so that nothing else that arrives is ever run.
# Descriptors held open tell other sessions what is in use:
# 8 the project's folder, 9 a release that runs, 7 the stored files.
space=$home/$3 token=$4

# holding DESCRIPTOR PATH: which processes have it open?
holding() {
    holders=
    for process in /proc/[0-9]*; do
        [ "$process/fd/$1" -ef "$2" ] && holders="$holders ${process#/proc/}"
    done
    [ "$holders" ]
}

# Remove what ended sessions left in work/, where each name starts with its owner's process id.
sweep() {
    for entry in "$space"/work/[0-9]*; do
        owner=${entry##*/}
        [ ! -e "$entry" ] || [ "/proc/${owner%%.*}/fd/8" -ef "$space" ] ||
            { rm -rf "$entry" || { chmod -R u+rwx "$entry" && rm -rf "$entry"; }; } 2>/dev/null
    done
}

# named FILE: the release that it names, if any.
named() {
    name=
    { read -r name <"$1"; } 2>/dev/null
    case $name in *[!0-9a-f-]*) name= ;; esac
    [ "$name" ]
}

# In a release's folder, print a line for each thing that is not as it was sent.
verify() {
    report=$($sum -c .sums 2>&1) || printf '%s\n' "$report" "@damaged"
    { read -r part <.parts && [ -x "./$part" ]; } 2>/dev/null || echo "@damaged"
    [ -s .links ] && while IFS= read -r link && IFS= read -r goal; do
        [ "$link" -ef "$goal" ] || echo "@dangling $goal"
    done <.links
    return 0
}

inspect() {
    echo "@release ${1##*/}"
    cd "$space/$1" 2>/dev/null || return 0
    named .previous && echo "@previous $name"
    echo "@listing"
    cat .release.json .sums 2>/dev/null
    printf '\n@verdict\n'
    verify
    cd "$login"
}

survey() {
    for shelf; do
        echo "@shelf $shelf"
        for entry in "$space/$shelf"/releases/[0-9]*; do
            [ -e "$entry/.sums" ] && echo "@kept ${entry##*/}" || echo "@taken ${entry##*/}"
        done
        [ -s "$space/$shelf/held" ] && while read -r name; do
            echo "@held $name"
        done <"$space/$shelf/held"
        if named "$space/$shelf/current"; then inspect "$shelf/releases/$name"; fi
    done
}

stored() {
    echo "@stored"
    set -- "$space"/files/*
    [ ! -e "$1" ] || ls -lnt "$space/files" 2>/dev/null || :
}

# rehash NAME...: stored files, which then count as recently used.
rehash() {
    (cd "$space/files" && { touch -c "$@" >/dev/null & } && exec $sum "$@") 2>/dev/null || :
}

# What a binary's fate at load time depends on. The arguments are more folders to look at.
fingerprint() {
    echo "@fingerprint"
    read -r kernel </proc/version
    echo "$kernel" /dev/mali* /dev/nvidia[0-9]* "$LD_LIBRARY_PATH" "$OCL_ICD_VENDORS"
    IFS=:
    set -- "$@" $LD_LIBRARY_PATH $OCL_ICD_VENDORS
    unset IFS
    for entry in "$@" /lib* /lib/*-linux-* /usr/lib* /usr/lib/*-linux-* /usr/local/lib \
        /vendor/lib* /system/lib* /system/vendor/lib* /opt /etc/ld.so.conf.d; do
        [ "$entry" -ef "/usr$entry" ] && continue
        # One pass over each folder finds libOpenCL, libmali, libMali and libcuda.
        set -- "$@" "$entry" "$entry"/lib[OMmc][pau][eld][nia]*
    done
    set -- "$@" /bin/sh /etc/ld.so.cache /etc/OpenCL/vendors/*
    if command -v stat >/dev/null; then stat -L -c '%n %s %a %y' "$@"; else ls -lnLd "$@"; fi \
        2>/dev/null || :
}

# locate TRIPLET NAME...: the libraries that the board has of its own.
locate() {
    triplet=$1
    shift
    for part; do
        for entry in /lib /usr/lib /usr/local/lib; do
            [ -e "$entry/$part" ] || [ -e "$entry/$triplet/$part" ] || [ -e "${entry}64/$part" ] &&
                echo "@library $part"
        done
    done
    return 0
}

# unchanged RELEASE FINGERPRINT FOLDER...: for a caller that has not looked first.
unchanged() {
    [ -z "$(cd "$1" && verify || echo gone)" ] && expected=$2 && shift 2 &&
        [ "$(fingerprint "$@")" = "$expected" ]
}

settle() {
    claim
    [ -d "$space/work" ] && [ -d "$space/files" ] ||
        { (umask 022 && mkdir -p "$space") && mkdir -p -m 700 "$space/work" "$space/files"; } ||
        refuse unwritable "$home"
    exec 8<"$space"
}

# receive SIZE FILTER: unpack an archive into the stage, and take the steps that came in it.
# `head` reads past SIZE, so nothing may follow the archive until we answer.
receive() {
    settle
    stage=$space/work/$$.stage
    trap 'rm -rf "$stage"' EXIT
    cd "$space" || refuse unwritable "$home"
    head -c "$1" | $2 | (umask 022 && EXTRACT_UNSAFE_SYMLINKS=1 exec tar -xf - >&2) &&
        [ -e "$stage/last" ] || refuse unpacking "$home"
    # The archive's last member is an empty script.
    "$stage/last" </dev/null || refuse noexec "$home"
    . "$stage/steps"
}

answer() {
    eval "$1" || refuse failed
    echo "@ok $token"
}

hold_files() {
    [ ! -d "$space/files" ] || exec 7<"$space/files"
}

# start RELEASE [NAME=VALUE...] -- COMMAND...: become the program.
start() {
    { [ -e "$1/.sums" ] && command exec 9<"$1"; } 2>/dev/null || refuse gone
    hold_files
    trap - EXIT
    shift
    echo "@ok $token"
    while [ "$1" != -- ]; do
        export "$1"
        shift
    done
    shift
    exec "$@"
}

login=$PWD sum=
for tool in md5sum sha1sum sha256sum; do command -v $tool >/dev/null && sum=$tool; done
[ "$sum" ] || refuse tool "sha256sum or md5sum"
# Every account must pick the same folder for the GPU lock, so it is one that all may write.
locks=/tmp
for entry in /dev/shm /var/lock /run/lock; do [ -k $entry ] && [ -w $entry ] && locks=$entry; done
command -v gzip >/dev/null && echo "@gzip"
printf '%s\n' "@pid $$" "@space $space" "@sum $sum" "@locks $locks" "@path $LD_LIBRARY_PATH"
if [ -d "$space" ]; then
    sweep
    exec 8<"$space"
fi
trap 'exit 1' HUP PIPE TERM
newline='
'
[ -z "$5" ] || answer "$5"
while IFS= read -r request; do
    case $request in "$token "*) answer "${request#* }" ;; *) exit 1 ;; esac
done
