"""Where an environment gets mlp-parity. On an index, that name could be a stranger's package."""

import json
import re
import subprocess
from importlib import metadata
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from mlp_parity.harness.errors import HarnessError

_EXAMPLE = "--source git+https://HOST/mlp-parity.git@COMMIT, or the path of a clone or a wheel"


def source_to_install(given: str | None, repository: Path) -> str:
    """Return a URL or a relative path for pip. It is a `file:` URL only as a last resort."""
    source = given or _recorded_by_installer()
    parts = urlsplit(source)
    if parts.scheme == "file":
        path = Path(url2pathname(parts.path))
    elif "://" in source:
        if parts.password or (parts.username and "http" in parts.scheme):
            raise HarnessError(
                "The source holds credentials, which would be committed. Give --source without "
                "them; MLP_PARITY_SOURCE overrides it when the matrix runs."
            )
        return quote(source, safe="%/:@+=&?#[]")
    else:
        path = Path(source).expanduser()
    path = path.resolve()
    if not (path.is_file() or (path / "pyproject.toml").is_file()):
        raise HarnessError(f"{source} is neither a URL, a clone nor a wheel. Give {_EXAMPLE}.")
    if path.is_relative_to(repository) and path.is_relative_to(Path.cwd()):
        relative = path.relative_to(Path.cwd()).as_posix()
        ignored = _git(repository, "check-ignore", str(path)) is not None
        if re.fullmatch(r"[\w./+-]+", relative) and not ignored:
            return f"./{relative}"
    return (None if given else _published_commit(path)) or path.as_uri()


def _recorded_by_installer() -> str:
    """pip and uv both write direct_url.json, unless the package came from an index."""
    try:
        origin = json.loads(metadata.distribution("mlp-parity").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        raise HarnessError(
            f"This installation of mlp-parity does not say where it came from. Give {_EXAMPLE}."
        ) from None
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return url + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")


def _published_commit(clone: Path) -> str | None:
    """The URL of the clone's own commit, if it is unchanged and its remote has that commit."""
    if not (clone / ".git").exists() or _git(clone, "status", "--porcelain", "-uno") != "":
        return None
    remote = _git(clone, "remote", "get-url", "origin") or ""
    remote = re.sub(r"^([\w.-]+@[\w.-]+):/?", r"ssh://\1/", remote)
    remote = re.sub(r"^(https?://)[^/]*@", r"\1", remote)
    pushed = _git(clone, "branch", "--remotes", "--contains", "HEAD", "--list", "origin/*")
    if not pushed or not re.fullmatch(r"(https?|ssh)://[\w.@:/~%+-]+", remote):
        return None
    return f"git+{remote}@{_git(clone, 'rev-parse', 'HEAD')}"


def _git(folder: Path, *arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode(errors="replace").strip()
