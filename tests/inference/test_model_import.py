"""Taking in a model's files, converting them, and carrying them in a bundle."""

import hashlib
import io
import json
import struct
import tarfile

import pytest

from support import model_files
from support.local import L40S
from support.workbench import Workbench, snapshot

GGUF = model_files.gguf()
CODER = model_files.transformers()
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
MANIFEST = "heartwood-model.json"


def test_a_gguf_file_is_copied_and_chosen_with_what_the_importer_says(fresh, site):
    (fresh.project / "My Model.GGUF").write_bytes(GGUF)
    claims = ("--source", "lab/tiny", "--revision", "v1", "--license", "mit")
    done = fresh.json("models", "import", "My Model.GGUF", *claims)
    card = done["model"]
    assert (card["id"], card["source"], card["license"]) == ("my-model", "lab/tiny", "mit")
    listing = f"{hashlib.sha256(GGUF).hexdigest()}  My Model.GGUF\n"
    assert done["digest"] == "sha256:" + hashlib.sha256(listing.encode()).hexdigest()
    assert fresh.json("models", "list")["model"]["source"] == "heartwood"

    # The agent can write the original.
    (fresh.project / "My Model.GGUF").write_bytes(b"changed")
    assert (fresh.state / "models/my-model/My Model.GGUF").read_bytes() == GGUF


def test_an_import_cannot_pass_for_a_catalog_model_or_replace_another(fresh, site):
    starter = fresh.json("models", "managed")["models"][-1]
    claims = ("--source", starter["source"], "--revision", starter["revision"])
    folder = site.files("claimed", {"smollm3-3b.gguf": GGUF})
    card = fresh.json("models", "import", folder, *claims)["model"]
    assert (card["id"][:11], card["evidence"]) == ("smollm3-3b-", "untested")
    assert starter in fresh.json("models", "managed")["models"]
    ids = [site.import_gguf(seed=seed)["model"]["id"] for seed in (0, 1, 0)]
    assert (ids[0], ids[1][:5], ids[2]) == ("tiny", "tiny-", "tiny")


def test_a_hubs_cache_folder_gives_its_weights_and_no_code(fresh, site):
    blobs = site.files("blobs", CODER)
    extras = {"modeling.py": b"", "model.bin": b"", "._config.json": b""}
    extras |= {"patients.txt": b"", "service-account.json": b"{}"}
    folder = site.files("models--lab--Coder/snapshots/abc", extras)
    for name in CODER:
        (folder / name).symlink_to(blobs / name)
    done = fresh.json("models", "import", f"{folder}/")
    assert "needs an NVIDIA GPU" in done["warnings"][0]
    stored = snapshot(fresh.state / "models/coder")
    assert stored.keys() == {*CODER, ".manifest.json"}


def test_a_configuration_as_windows_saves_it_gives_the_same_plan(fresh, site):
    site.gpus(L40S)
    text = json.dumps(json.loads(CODER["config.json"]), indent=2).replace("\n", "\r\n")
    plans = []
    for name, config in [("a", CODER["config.json"]), ("b", text.encode("utf-8-sig"))]:
        fresh.run("models", "import", site.files(name, CODER | {"config.json": config}))
        plans.append(fresh.json("runtime", "start", "--dry-run")["fit"])
    assert plans[0] == plans[1]


def index(file):
    return json.dumps({"weight_map": {"w": file}}).encode()


@pytest.mark.parametrize(
    ("files", "code", "cause"),
    [
        ({}, "003", "no model weights"),
        ({"m.gguf": GGUF[:-1]}, "003", "cut short"),
        ({"m.gguf": GGUF[:40]}, "003", "cut short"),
        ({"m.gguf": b""}, "003", "not a GGUF file"),
        ({"m.gguf": b"GGUF\3\0\0\0" + b"\xff" * 16}, "003", "100,000 entries"),
        ({"m.gguf": LFS_POINTER}, "003", "Git LFS pointer"),
        ({"m.gguf": b"\x1f\x8b"}, "003", "compressed"),
        ({"config.json": b"{}", "m-00001-of-00002.safetensors": b""}, "003", "00002-of-00002"),
        ({"m.gguf": b"<!doctype html>"}, "003", "web page"),
        ({"m.gguf": b"PK\3\4 a torch file"}, "004", "pickle"),
        ({"model.pt": b"x"}, "004", "pickle"),
        (CODER | {"model.safetensors": LFS_POINTER}, "003", "Git LFS pointer"),
        (CODER | {"model.safetensors": CODER["model.safetensors"][:-1]}, "003", "cut short"),
        (CODER | {"config.json": b"{"}, "003", "config.json is not valid JSON"),
        (CODER | {"config.json": "{}".encode("utf-16")}, "003", "not UTF-8"),
        ({"model.safetensors": CODER["model.safetensors"]}, "003", "no config.json"),
        (CODER | {"model.safetensors.index.json": index("../x.bin")}, "003", "../x.bin"),
        (CODER | {"tokenizer_config.json": b'{"auto_map": {}}'}, "004", "code of its own"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_model_is_refused_by_its_cause(fresh, site, files, code, cause):
    folder = site.files("folder", files | {"README.md": b""})
    assert cause in fresh.refused(f"HW-MODEL-{code}", "models", "import", folder)["message"]
    assert site.stored == []


def test_safetensors_are_converted_only_where_no_gpu_can_run_them(fresh, site):
    # Row r holds r + 1 throughout, and is quantized to a scale of (r + 1) / 127 and 127s.
    rows = [float(row + 1) for row in range(8) for _ in range(32)]
    tensors = {"model.layers.0.self_attn.q_proj.weight": ([8, 32], rows)}
    folder = site.files("smol", model_files.smollm(tensors))
    assert fresh.json("models", "import", folder)["model"]["runtime"] == "llama.cpp"
    (file,) = (fresh.state / "models/smol").glob("[!.]*")
    assert b"blk.0.attn_q.weight" in file.read_bytes()
    blocks = list(struct.iter_unpack("<e32s", file.read_bytes()[-288:-16]))
    assert [round(scale * 127) for scale, _ in blocks] == [1, 3, 2, 4, 5, 7, 6, 8]
    assert {values for _, values in blocks} == {b"\x7f" * 32}

    site.gpus(L40S)
    assert fresh.json("models", "import", folder)["model"]["runtime"] == "vllm"


def test_a_tensor_that_cannot_be_converted_is_named(fresh, site):
    folder = site.files("smol", model_files.smollm({"model.odd.weight": ([2], [1, 2])}))
    assert "model.odd" in fresh.refused("HW-MODEL-003", "models", "import", folder)["message"]
    assert site.stored == []


def test_a_newer_manifest_is_refused_and_left_alone(fresh, site):
    site.import_gguf()
    manifest = fresh.state / "models/tiny/.manifest.json"
    manifest.write_text('{"version": 2}')
    fresh.refused("HW-PROJECT-008", "runtime", "start", "--dry-run")
    site.import_gguf()
    assert manifest.read_text() == '{"version": 2}'


class TestBundles:
    @pytest.fixture
    def bundle(self, fresh, site):
        site.import_safetensors()
        path = fresh.root / "coder.tar"
        self.digest = fresh.json("models", "export", path)["digest"]
        fresh.run("models", "remove", "coder", "--yes")
        return path

    def test_one_carries_a_model_to_another_user_and_opens_with_tar(self, bundle):
        with tarfile.open(bundle) as archive:
            content = {member.name: archive.extractfile(member).read() for member in archive}
        assert content.keys() == {MANIFEST, *(f"model/{name}" for name in CODER)}

        offline = Workbench()
        try:
            seen = offline.json("models", "inspect-bundle", bundle, cwd=offline.home)
            assert (seen["digest"], seen["model"]["id"]) == (self.digest, "coder")
            offline.run("setup", "--non-interactive", "--yes")
            flags = ("models", "import", bundle, "--expected-sha256")
            offline.refused("HW-MODEL-008", *flags, "sha256:" + "0" * 64, status=65)
            offline.run(*flags, self.digest.upper()[7:])
            assert all(snapshot(offline.state / "models/coder")[n] == CODER[n] for n in CODER)
        finally:
            offline.close()

    def test_an_export_replaces_nothing(self, fresh, site, bundle):
        site.import_gguf()
        before = bundle.read_bytes()
        for path in (bundle, ".heartwood/new.tar"):
            fresh.refused("HW-WORKSPACE-003", "models", "export", path)
        assert bundle.read_bytes() == before

    @staticmethod
    def rewrite(bundle, change):
        with tarfile.open(bundle) as archive:
            entries = {member.name: archive.extractfile(member).read() for member in archive}
        entries[MANIFEST] = json.loads(entries[MANIFEST])
        change(entries, entries[MANIFEST])
        entries[MANIFEST] = json.dumps(entries[MANIFEST]).encode()
        with tarfile.open(bundle, "w", format=tarfile.USTAR_FORMAT) as archive:
            for name, content in entries.items():
                member = tarfile.TarInfo(name)
                if isinstance(content, str):
                    member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))

    @staticmethod
    def add(name, content):
        """Adds a file, which the manifest lists with its right hash."""

        def change(entries, manifest):
            digest = hashlib.sha256(content).hexdigest()
            manifest["files"].append({"name": name, "bytes": len(content), "sha256": digest})
            entries[f"model/{name}"] = content

        return change

    def test_one_that_was_packed_again_unchanged_is_accepted(self, fresh, bundle):
        self.rewrite(bundle, lambda *_: None)
        assert fresh.json("models", "import", bundle)["digest"] == self.digest

    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            (lambda e, _: e.update({"model/config.json": b" " * 999}), "SHA-256"),
            (lambda _, m: m["files"][0].update(sha256="0" * 64), "SHA-256"),
            (lambda e, _: e.update({"model/../../../escaped": b""}), "escaped"),
            (lambda e, _: e.update({"model/config.json": "/etc/passwd"}), "regular file"),
            (lambda e, _: e.pop("model/tokenizer_config.json"), "is missing"),
            (add("z/../../../../escaped", b"x"), "lead out"),
            (lambda _, m: m.update(id="../../escaped"), "lead out"),
        ],
        ids=["content", "hash", "stray-path", "link", "missing", "listed-path", "id"],
    )
    def test_a_bad_one_leaves_nothing(self, fresh, site, bundle, change, cause):
        self.rewrite(bundle, change)
        for command in ("inspect-bundle", "import"):
            assert (
                cause
                in fresh.refused("HW-MODEL-009", "models", command, bundle, status=65)["message"]
            )
        assert site.stored == []
        assert not list(fresh.root.rglob("escaped"))

    def test_one_that_is_cut_newer_or_holds_code_is_refused(self, fresh, site, bundle):
        whole = bundle.read_bytes()
        bundle.write_bytes(whole[: whole.index(b'"architectures"')])
        error = fresh.refused("HW-MODEL-009", "models", "import", bundle, status=65)
        assert "cut short" in error["message"]
        for code, change in [
            ("HW-PROJECT-008", lambda _, manifest: manifest.update(version=2)),
            ("HW-MODEL-004", self.add("z.py", b"print()")),
        ]:
            bundle.write_bytes(whole)
            self.rewrite(bundle, change)
            fresh.refused(code, "models", "import", bundle)
        assert site.stored == []
