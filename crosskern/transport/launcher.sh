# Sent as one line inside single quotes, through any login shell. So each line ends in a way that
# lets the next follow, and there is no single quote, backslash or "!", which csh and fish read
# differently. Names begin with ck_ to leave exported variables alone.

# Wait to be spoken to. To dropbear, ending too soon is as bad as printing: see shell.py.
read ck_line || exec sleep 1;
ck_n=${IFS#??} ck_word=ready ck_parent= ck_setsid=;
{ read ck_parent </proc/$PPID/comm; } 2>/dev/null;
command -v setsid >/dev/null 2>&1 && ck_setsid=setsid;

# Run the next $1 bytes. Like "read", dd takes no more than that, but not a byte at a time.
ck_long() {
    ck_all=;
    while [ ${#ck_all} -lt $1 ]; do
        ck_part=$(dd bs=$(($1 - ${#ck_all})) count=1 2>/dev/null);
        [ "$ck_part" ] || exit;
        ck_all=$ck_all$ck_part;
    done;
    eval "$ck_all";
};

# This shell outlives the script, and so can report a signal as 128+N. It adds no words of its own.
ck_run() {
    exec 9>&2 2>/dev/null;
    (exec $ck_setsid sh -c "$@" 2>&9 9>&-);
    exit $?;
};

# Put together here, so that a start-up file which echoes the command line does not greet for us.
echo "=crosskern-$ck_word=$ck_parent";
echo "=crosskern-$ck_word=" >&2;
while IFS= read -r ck_line; do eval "$ck_line"; done
