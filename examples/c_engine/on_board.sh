#!/bin/sh
# Runs the engine on a Linux board: opgauge check packages --command './on_board.sh {inputs} {outputs}'
ssh board 'rm -rf in out && mkdir out' && scp -qr "$1" board:in || exit
ssh board ./engine in out; status=$?
scp -qr 'board:out/*' "$2"    # even after a crash, so that the finished methods are judged
exit $status
