import pytest

from pipelines.config.days import to_date
from pipelines.config.effects import declared_effect
from pipelines.config.errors import ConfigError
from pipelines.config.load import load_config, models_in
from pipelines.config.schema import Config

GOOD = """\
domains:
  ran:
    period: 15min
    start: 2026-09-01
    timezone: Europe/Oslo
    source: {path: "exports/**/*.csv", time: NO, ne: [eNodeB, 007]}
    kpis:
      rrc_success: {formula: rrc_succ / rrc_att, bad: low}
    train: {until: 2026-10-01}
"""


def load(tmp_path, text, **options):
    (tmp_path / "kpiwatch.yaml").write_text(text)
    return load_config(tmp_path / "kpiwatch.yaml", **options)


def test_names_stay_text_and_paths_follow_the_file(tmp_path):
    config = load(tmp_path, GOOD)
    (source,) = config.domains["ran"].sources
    assert (source.time, source.ne) == (("NO",), ("eNodeB", "007"))
    assert config.lake == str(tmp_path / "lake")


def test_the_first_local_day_begins_on_the_utc_day_before(tmp_path):
    assert str(to_date(load(tmp_path, GOOD).domains["ran"].first_day)) == "2026-08-31"


def test_the_lake_option_is_relative_to_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir("/")
    assert load(tmp_path, GOOD, lake="elsewhere").lake == "/elsewhere"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("period:", "peroid:", r"line 3, domains.ran.peroid: unknown setting. Did you mean 'period'\?"),
        ("15min", "7min", "line 3, domains.ran.period: a period must divide a day"),
        ("15min", "15", "line 3.*not a duration.*such as 15min"),
        ("2026-09-01", "01/09/2026", "line 4.*not a day. Write it as 2026-09-01"),
        ("Oslo", "Olso", "line 5.*Did you mean 'Europe/Oslo'"),
        ('path: "exports/**/*.csv", ', "", "line 6, domains.ran.source: `path` is missing"),
        ("time: NO", "time: NO, grase: 1h", "line 6.*Did you mean 'grace'"),
        ("rrc_succ / rrc_att", "__import__('os')", "line 8, domains.ran.kpis.rrc_success.formula: at position"),
        ("bad: low", "bad: down", "line 8.*'low', 'high' or 'both'"),
        ("  ran:", "  ../ran:", "line 2.*not a plain name"),
        ("    train", "    period: 1h\n    train", "line 9: 'period' is set twice"),
        ("    start", "\tstart", "line 4: not YAML"),
        ("domains:", "spark: yarn\ndomains:", "line 1, spark: not a place to run Spark"),
        (GOOD, "", "holds no settings"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(ConfigError, match=rf"(?s)kpiwatch.yaml.*{message}"):
        load(tmp_path, GOOD.replace(old, new))


def test_keys_in_a_uri_are_refused_without_being_shown(tmp_path):
    with pytest.raises(ConfigError, match="AWS_ACCESS_KEY_ID") as refusal:
        load(tmp_path, f"lake: s3://user:hunter2@bucket/lake\n{GOOD}")
    assert "hunter2" not in str(refusal.value)


def test_anchors_share_settings_but_cannot_explode(tmp_path):
    shared = GOOD.replace("  ran:", "  ran: &ran") + "  core: {<<: *ran, period: 5min}\n"
    assert load(tmp_path, shared).domains["core"].period_s == 300
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))
    with pytest.raises(ConfigError, match="anchors"):
        load(tmp_path, bomb)


def test_every_setting_declares_what_an_edit_does_to_stored_days():
    def undeclared(group):
        for name, field in group.model_fields.items():
            if not declared_effect(field):
                inner = list(models_in(field.annotation))
                yield from [setting for own in inner for setting in undeclared(own)] if inner else [name]

    assert list(undeclared(Config)) == [], "annotate it with an OnEdit, from pipelines/config/effects.py"
