"""Keys inside ordinary files. All of them here are made up."""

import pytest

from margin_agents.coding.masking import Masks

RANDOM = "q8Zr2LkP0aVx7NbT4yHs9WcE1uJd6MgF3oXi"


@pytest.mark.parametrize(
    ("form", "key"),
    [
        ('PASSWORD = "%s"', "swordfish"),
        ('SECRET_KEY = "%s"', "dev-only-!@#"),
        ("connect(user='me', password='%s')", "two words"),
        ('KEY = SECRET = "%s"', "swordfish"),
        ("connect(key=name,password='%s')", "swordfish"),
        ('{"clientSecret": "%s"}', "abcdef"),
        ('const apiKey: string = "%s";', "0123456789abcdef"),
        ('os.environ.get("API_TOKEN", "%s")', "0123456789abcdef"),
        ('url = "postgresql://me:%s@db/shop"', "p@ss"),
        ("curl -H 'Authorization: Bearer %s'", "abcdef123456789"),
        ("# use %s", "ghp_" + "aB3" * 12),
        ("client(%r)", "AKIA" + "AB12" * 4),
        ("sign(%r)", RANDOM),
        ("-----BEGIN RSA PRIVATE KEY-----\n" + RANDOM + "\n%s\n-----END RSA PRIVATE KEY-----", "abc="),
    ],
)
def test_a_key_is_hidden_and_comes_back(tmp_path, form, key):
    masks = Masks(tmp_path)
    hidden = masks.hide(form % key)
    assert key not in hidden
    assert hidden.count("\n") == form.count("\n")
    assert masks.hide(hidden) == hidden
    assert masks.restore(hidden) == form % key


@pytest.mark.parametrize(
    "code",
    [
        "password = form.password",
        "def login(password: str, secret=None):",
        'key = "name"',
        'token = "IDENTIFIER"',
        'fields = ["password", "email"]',
        'if password == "":',
        "password: Optional[str] = None",
        "class AbstractSingletonProxyFactoryBean2Test:",
        'url = f"postgresql://{user}:{password}@db"',
        "import sk_learn_compatible_estimator",
    ],
)
def test_code_about_keys_stays(tmp_path, code):
    assert Masks(tmp_path).hide(code) == code


def test_in_settings_a_bare_word_is_a_key_but_only_where_it_is_set(tmp_path):
    hidden = Masks(tmp_path).hide("image: postgres\npassword: postgres\n", is_code=False)
    assert hidden.startswith("image: postgres\npassword: __SECRET_")


def test_a_known_key_is_hidden_wherever_it_stands(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", "from-the-shell-1")
    (tmp_path / ".env.local").write_text("DB_PASS=from-a-file-2\n")
    masks = Masks(tmp_path)
    masks.learn('password = "from-the-code-3"')
    assert "from" not in masks.hide("Error: from-the-shell-1 != from-a-file-2 != from-the-code-3")


def test_a_key_that_a_test_runner_cut_short_is_hidden(tmp_path):
    masks = Masks(tmp_path)
    masks.learn(f'TOKEN = "{RANDOM}"')
    hidden = masks.hide_in_output(f"assert '{RANDOM[:12]}...{RANDOM[-13:]}' == 'other...words'")
    assert (RANDOM[:12] in hidden, RANDOM[-13:] in hidden, "'other...words'" in hidden) == (
        False,
        False,
        True,
    )
