# shellcheck shell=bash disable=SC2154
# Sourced by the portal's job script, which sets `host` and saves `port` and `password` in a file
# that only the job's owner can read.

port=$(find_port "$host")
password=$(create_passwd 48)

# Any user of the node can read a process's arguments, but not its environment.
export host port JUPYTER_TOKEN="$password"
