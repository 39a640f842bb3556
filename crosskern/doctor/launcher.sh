#!/bin/sh
# Written by `crosskern doctor --fix`. It changes nothing but the variables of what it starts.
here=@FOLDER@
export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
if [ -d "$here/vendors" ]; then
    export OCL_ICD_VENDORS="$here/vendors/"
    unset OCL_ICD_FILENAMES
fi
exec @COMMAND@ "$@"
