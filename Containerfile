# Needs the wheel of `make wheel`. This file has not been built or run.
#
#   podman build --tag heartwood .
#   podman run -it --userns=keep-id:uid=1000,gid=1000 \
#       --volume "$PWD:/workspace" --volume heartwood-home:/home/researcher heartwood
#
# The home holds what you have confirmed, so it has to last as long as the project does.
FROM python:3.13-slim

COPY dist/heartwood-*.whl /tmp/
RUN pip install --no-cache-dir /tmp/heartwood-*.whl pandas matplotlib \
    && rm /tmp/heartwood-*.whl \
    && useradd --create-home --uid 1000 researcher \
    && install -d -o researcher -g researcher /workspace

USER researcher
WORKDIR /workspace
ENTRYPOINT ["heartwood"]
