# shellcheck shell=bash disable=SC2154
# Sourced once Jupyter has been started. The portal shows the button when this returns.

# A first start from shared storage can take minutes, but a failed one should end the job at once.
until wait_until_port_used "$host:$port" 1; do
    if ! kill -0 "$SCRIPT_PID" 2> /dev/null || ((SECONDS > 600)); then
        echo "error: JupyterLab did not start" >&2
        clean_up 1
    fi
done
