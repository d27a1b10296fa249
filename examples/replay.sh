#!/bin/sh
# Try a watcher on a recording, as if it were live: examples/replay.sh FILE [ADDRESS]
set -eu
address=${2:-tcp://127.0.0.1:5556}

shapewatch watch "$address" &
watcher=$!
trap 'kill $watcher; wait $watcher' EXIT # at SIGTERM it works off what has arrived

shapewatch replay "$1" --to "$address" --rate 20000
