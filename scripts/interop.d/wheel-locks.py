"""Makes random Python locks, mirrors them, and compares preflight's verdict with what pip and uv do.

A site has up to three locks. It installs when each lock's packages install together, at their locked versions.
The first lock has most packages, and the others have build backends and other versions. Run it in an empty folder.
"""

import dataclasses
import functools
import hashlib
import http.server
import io
import os
import pathlib
import platform
import random
import subprocess
import sys
import tarfile
import threading
import zipfile

STOWAGE = os.environ["STOWAGE"]
PYTHON = platform.python_version()
ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]

VERSIONS = ["1.0", "1.4.2", "1.4.2+local", "1.5.post1", "2.0"]
WIDE_RANGES = ["", "", ">=1", " (>=0.9,<3)", "!=1.7.*", ">0.9"]
NARROW_RANGES = ["<2", ">=1.4", "~=1.4", "==1.*", "!=1.4.2", "==1.4.2", ">1.5", "<2.0rc1", "<=1.4.2", "==2"]
MARKERS = [
    "extra == 'more-io'",
    'extra == "more-io" and os_name == "posix"',
    "extra == 'more-io' or sys_platform == 'linux'",
    "extra == 'unused'",
    "sys_platform == 'win32'",
    "python_version >= '3.8'",
    "python_full_version < '3.8.0a7'",
    "platform_machine in 'x86_64 aarch64'",
]

# An sdist has its wheel inside, and this backend hands that over.
BACKEND = """
import glob, shutil

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    [name] = glob.glob("*.whl")
    shutil.copy(name, wheel_directory)
    return name
"""


@dataclasses.dataclass
class Package:
    name: str
    version: str
    requires: list
    python: str = ">=3.6"
    # What builds it, if it is an sdist.
    build: str = ""

    def metadata(self):
        lines = ["Metadata-Version: 2.2", f"Name: {self.name}", f"Version: {self.version}"]
        lines += [f"Requires-Python: {self.python}", "Provides-Extra: more-io", "Provides-Extra: unused"]
        lines += [f"Requires-Dist: {requirement}" for requirement in self.requires]
        return "\n".join(lines) + "\n"

    def wheel(self):
        info = f"{self.name}-{self.version}.dist-info"
        members = {
            f"{self.name}.py": BACKEND,
            f"{info}/METADATA": self.metadata(),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for path, text in members.items():
                archive.writestr(path, text)
        return f"{self.name}-{self.version}-py3-none-any.whl", content.getvalue()

    def sdist(self):
        pyproject = f'[build-system]\nrequires = ["{self.build}"]\nbuild-backend = "backend"\n'
        members = [self.wheel(), ("PKG-INFO", self.metadata().encode()), ("pyproject.toml", pyproject.encode())]
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w:gz") as archive:
            for path, data in members:
                header = tarfile.TarInfo(f"{self.name}-{self.version}/{path}")
                header.size = len(data)
                archive.addfile(header, io.BytesIO(data))
        return f"{self.name}-{self.version}.tar.gz", content.getvalue()

    def publish(self, folder, upstream):
        """Writes its file into a folder below upstream's, and returns its table in a lock."""
        name, content = self.sdist() if self.build else self.wheel()
        (folder / name).write_bytes(content)
        sha256 = hashlib.sha256(content).hexdigest()
        file = f'{{url = "{upstream}/{folder}/{name}", hashes = {{sha256 = "{sha256}"}}}}'
        source = f"sdist = {file}" if self.build else f"wheels = [{file}]"
        return f'[[packages]]\nname = "{self.name}"\nversion = "{self.version}"\n{source}\n'


def random_requirement(rng, name, upstream):
    if rng.random() < 0.02:
        return f"{name} @ {upstream}/beyond-the-gap/{name}-1.0-py3-none-any.whl"
    extra = rng.choice(["", "[more-io]"])
    versions = rng.choice(NARROW_RANGES if rng.random() < 0.2 else WIDE_RANGES)
    marker = f"; {rng.choice(MARKERS)}" if rng.random() < 0.5 else ""
    return name + extra + versions + marker


def random_locks(rng, upstream):
    names = [f"p{number}" for number in range(5)]
    locks = [[], [], []]
    has_sdist = rng.random() < 0.4
    for position, name in enumerate(names):
        homes = [0] if position == 0 else rng.choice([[0]] * 10 + [[1], [0, 1], [1, 2], [1, 2], []])
        for home, version in zip(homes, rng.sample(VERSIONS, len(homes))):
            later = [other for other in names[position + 1 :] if rng.random() < 0.5]
            package = Package(name, version, [random_requirement(rng, other, upstream) for other in later])
            if rng.random() < 0.02:
                package.python = "<3.6"
            if has_sdist and position == 0:
                package.build = "backend" + rng.choice(["", ">=1", "<2", "[more-io]"])
            locks[home].append(package)
    if has_sdist and rng.random() < 0.85:
        requires = [random_requirement(rng, names[-1], upstream)]
        rng.choice(locks[:2]).append(Package("backend", rng.choice(VERSIONS), requires))
    return [lock for lock in locks if lock]


def run(folder, *command):
    """The clients see none of this machine's settings, but keep the dead proxy that holds them to loopback."""
    kept = {key: value for key, value in os.environ.items() if key in ("HOME", "PATH") or "proxy" in key.lower()}
    quiet = {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "UV_PYTHON_DOWNLOADS": "never"}
    return subprocess.run(command, cwd=folder, env=kept | quiet, capture_output=True, text=True, check=False)


def install_all(folder, locks, client):
    """Returns the result of the first install that fails, or else of the last."""
    for number, lock in enumerate(locks):
        pins = [f"{package.name}=={package.version}" for package in lock]
        result = run(folder, *client, "--target", f"{pathlib.Path(client[0]).name}-{number}", *pins)
        if result.returncode != 0:
            break
    return result


def write_site(folder, locks, upstream):
    (folder / "requirements").mkdir(parents=True)
    entries = []
    for number, lock in enumerate(locks):
        tables = "".join(package.publish(folder, upstream) for package in lock)
        (folder / f"requirements/pylock.{number}.toml").write_text(f'lock-version = "1.0"\n{tables}')
        entries.append(f'{{lock: pylock.{number}.toml, python: "{PYTHON}"}}')
    (folder / "requirements/app.yml").write_text(f"components: {{app: {{wheels: [{', '.join(entries)}]}}}}\n")


def is_green(seed, upstream):
    """Returns the verdict on one site, and exits unless all agree on it."""
    folder = pathlib.Path(f"seed-{seed}")
    locks = random_locks(random.Random(seed), upstream)
    write_site(folder, locks, upstream)
    downloaded = run(folder, STOWAGE, "download", "--arch", ARCH)
    if downloaded.returncode != 0:
        sys.exit(f"FAILED: seed {seed}: {downloaded.stderr}")
    serve = [STOWAGE, "serve", "--listen", "127.0.0.1:0"]
    log = subprocess.PIPE
    with subprocess.Popen(serve, cwd=folder, stdout=log, stderr=subprocess.STDOUT, text=True) as server:
        try:
            url = next(line for line in server.stdout if line.startswith("listening on ")).split()[-1]
            threading.Thread(target=server.stdout.read, daemon=True).start()
            index = ["--index-url", f"{url}/pypi/simple/"]
            pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--no-compile", *index]
            uv = ["uv", "pip", "install", "--no-config", "--no-cache", "--python", sys.executable, *index]
            results = {
                "--store": run(folder, STOWAGE, "preflight", "--arch", ARCH, "--store", "store"),
                "--registry": run(folder, STOWAGE, "preflight", "--arch", ARCH, "--registry", url),
                "export": run(folder, STOWAGE, "export", "--arch", ARCH, "--listed", "-o", "bundle.tar"),
                "pip": install_all(folder, locks, pip),
                "uv": install_all(folder, locks, uv),
            }
        finally:
            server.terminate()
    passed = {name: result.returncode == 0 for name, result in results.items()}
    installs = passed["pip"] and passed["uv"]
    if any(passed[check] != installs for check in ["--store", "--registry", "export"]):
        outputs = [f"--- {name}\n{result.stdout[-1500:]}{result.stderr[-1500:]}" for name, result in results.items()]
        sys.exit("\n".join([*outputs, *map(str, locks), f"FAILED: seed {seed}: {passed}"]))
    return installs


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def main():
    first, end = map(int, sys.argv[1].split(".."))
    files = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(QuietFiles, directory=os.getcwd()))
    threading.Thread(target=files.serve_forever, daemon=True).start()
    verdicts = [is_green(seed, f"http://127.0.0.1:{files.server_port}") for seed in range(first, end)]
    green = verdicts.count(True)
    red = verdicts.count(False)
    if len(verdicts) >= 20 and min(green, red) < len(verdicts) / 5:
        sys.exit(f"FAILED: {green} sites install and {red} do not, so one verdict is hardly tested")
    print(f"preflight agrees with pip and uv on {green} sites that install and {red} that do not")


main()
