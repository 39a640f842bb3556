#!/bin/sh
# ssh runs this to ask a question. Both files are named pipes, so an answer never rests on a disk.
printf '%s\0' "$1" >"$CROSSKERN_ASK/question"
IFS= read -r answer <"$CROSSKERN_ASK/answer" && printf '%s\n' "$answer"
