"""Files that hold keys. Code can print whatever it can read, and a repair round sends that to the models."""

import re
from fnmatch import translate
from pathlib import PurePath

_FOLDERS_OR_FILES = ".env .env.* .envrc *.env .ssh .gnupg .aws .azure .kube .docker .secrets"
_FILES = """
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.key *.ppk *.p8 *.p12 *.pfx *.jks *.keystore *.kdbx *.tfvars
    *.tfstate *.tfstate.* .netrc _netrc .npmrc .yarnrc.yml .pypirc .pgpass .my.cnf .htpasswd .git-credentials
    .dockercfg .s3cfg .boto .vault-token .dev.vars kubeconfig auth.json token.json
"""
_FOLDER_OR_FILE, _FILE = (
    re.compile("|".join(map(translate, names.split()))) for names in (_FOLDERS_OR_FILES, _FILES)
)
# Source code about secrets is named so too, and holds none.
_NAMED_AS_SECRET = re.compile(
    r"(?:.*[._-])?(?:secrets?|credentials?|passwords?|service[_-]?account|api[_-]?keys?)"
    r"(?:(?:[._-].*)?\.(?:json|ya?ml|toml|ini|cfg|conf|properties|xml|txt|csv|enc))?"
)
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----[^-]{40,}+(?:-[^-]++){0,9}-----END")


def is_secret(path: PurePath, content: bytes = b"") -> bool:
    """Tell by a path within the project, and by the content where that is given."""
    parts = [part.lower() for part in path.parts]
    if any(map(_FOLDER_OR_FILE.match, parts)):
        return True
    if _FILE.match(parts[-1]) or _NAMED_AS_SECRET.fullmatch(parts[-1]):
        return True
    if parts[-1].endswith(".pem"):
        return b"PRIVATE KEY" in content or b"-----BEGIN" not in content
    # A test may quote a key among much else.
    return b"PRIVATE KEY" in content and 4 * sum(map(len, _PRIVATE_KEY.findall(content))) > len(content)
