#!/usr/bin/env bash
# Writes the state that a released ctrlog saves for the logs in this directory, for
# tests/product/migration.rs. The logs must not change, because the state holds their hashes.
#
#   save-state.sh CTRLOG OUTPUT_FILE LOG_NAME...
set -euo pipefail
ctrlog=$(realpath "$1") output_file=$(realpath "$2") fixture_directory=$(realpath "$(dirname "$0")")
shift 2
directory=$(mktemp -d)
trap 'rm -r "$directory"' EXIT
cd "$directory"

read_logs() {
  "$ctrlog" serve --web.listen-address 127.0.0.1:0 --state-dir state "${@/#//proc/self/cwd/}" &
  sleep 6
  kill -TERM $!
  wait $!
}

# These five conflicts are read and then deleted, so only the state holds their count.
for index in {1..5}; do
  printf '2025-04-12T09:14:0%s.000000Z\tINFO\tcart.go:1\tOperation cannot be fulfilled on pods "deleted-%s"\n' "$index" "$index"
done >controller.log
read_logs controller.log
mv controller.log controller.log.1
for name in "$@"; do cp "$fixture_directory/$name" .; done
read_logs "$@"
cp state/state "$output_file"
