#!/usr/bin/env bash
# Installs Heartwood beside Jupyter in a Terra cloud environment. Terra runs this as root, before
# Jupyter starts. Fill in these two lines; terra.md says how.
WHEEL=
SHA256=

set -euo pipefail

fail() {
    printf 'error: %s\n\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

if [[ $WHEEL != gs://*.whl || ! $SHA256 =~ ^[0-9a-f]{64}$ ]]; then
    fail "WHEEL and SHA256 are not filled in" \
        "give the wheel's gs:// address, and the digest that sha256sum prints for it"
fi

# Newer images keep Jupyter in an environment of its own, apart from the kernels'.
jupyter=$(PATH="/etc/jupyter/bin:$PATH" command -v jupyter) ||
    fail "this image has no Jupyter" "choose one of Terra's Jupyter images"
bin=$(dirname "$(realpath "$jupyter")")

# An environment that resumes must not depend on the bucket still holding the wheel.
installed="$bin/../.heartwood-wheel-$SHA256"
if [ -e "$installed" ]; then
    exit 0
fi

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
wheel="$folder/${WHEEL##*/}"
gsutil cp "$WHEEL" "$wheel"

# Everyone who can write to the workspace can replace the wheel, and it is installed as root.
sha256sum --check --status <<< "$SHA256  $wheel" ||
    fail "$WHEEL does not have the expected digest" "find out who replaced it before you go on"

umask 022
"$bin/python3" -m pip --version > /dev/null 2>&1 || "$bin/python3" -m ensurepip
PIP_USER=false "$bin/python3" -m pip install --quiet "$wheel"
"$bin/heartwood" --version ||
    fail "this wheel does not run on this image" "build the wheel in a terminal of the same image"

# The example and the notebooks' `%load_ext heartwood` need it in the kernels' Python too.
kernels=$(command -v python3 || true)
if [ -n "$kernels" ] && [ "$(dirname "$kernels")" != "$bin" ]; then
    PIP_USER=false "$kernels" -m pip install --quiet --no-deps "$wheel" ||
        echo "warning: $kernels did not take the wheel, so notebooks cannot use Heartwood" >&2
fi
touch "$installed"
