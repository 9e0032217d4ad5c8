"""Finding and verifying installed providers, and installing them from folders."""

import os
import shutil
import subprocess
import sys

import pytest

from berm.diagnostics import BermError
from berm.install import checksums
from berm.install.hosts import twin
from berm.model.addresses import BUILTIN_PROVIDER, OPENTOFU_REGISTRY, TERRAFORM_REGISTRY, ProviderSource
from tests.install.servers import PLATFORM, provider_zip

TOOL = ProviderSource(TERRAFORM_REGISTRY, "acme", "tool")


@pytest.fixture
def binary(project):
    """Version 1.0.0 unpacked, beside 2.0.0 packed, in a mirror that has only Terraform's registry."""
    directory = project.home / "mirror" / str(TOOL)
    path = directory / "1.0.0" / PLATFORM / "terraform-provider-tool_v1.0.0"
    path.parent.mkdir(parents=True)
    path.write_text("genuine")
    path.chmod(0o755)
    (directory / f"terraform-provider-tool_2.0.0_{PLATFORM}.zip").write_bytes(provider_zip("tool", "2.0.0"))
    project.use_mirror(project.home / "mirror")
    return path


@pytest.fixture
def hashed(monkeypatch):
    """The names of the files that get hashed."""
    names, digest = [], checksums.file_digest
    monkeypatch.setattr(checksums, "file_digest", lambda path: names.append(path.name) or digest(path))
    return names


def test_a_binary_is_hashed_once_for_all_its_links(project, binary, hashed):
    linked = project.home / "linked"
    shutil.copytree(project.home / "mirror", linked, copy_function=os.link)
    project.install({TOOL: ["1.0.0"], BUILTIN_PROVIDER: []})
    other = project.sibling("other")
    other.install({TOOL: ["1.0.0"]}, plugin_dirs=[linked])
    assert project.providers().executable(TOOL).resolve() == binary
    assert other.early() == [str(other.providers().executable(TOOL))]
    assert hashed == [binary.name]


def test_a_packed_provider_is_hashed_as_it_is_unpacked(project, binary, hashed):
    assert project.install({TOOL: []}).versions == {TOOL: "2.0.0"}
    assert os.access(project.providers().executable(TOOL), os.X_OK)
    assert hashed == []


def test_a_change_that_keeps_size_and_time_is_caught(project, binary):
    project.install({TOOL: ["1.0.0"]})
    before = binary.stat()
    binary.write_text("swapped")
    os.utime(binary, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.early() == []
    for _ in range(2):
        with pytest.raises(BermError, match="does not match any of the checksums"):
            project.providers().executable(TOOL)
    assert project.early() == []


def test_an_added_file_is_caught(project, binary):
    project.install({TOOL: ["1.0.0"]})
    shutil.copy(binary, binary.with_name("terraform-provider-tool"))
    assert project.early() == []
    with pytest.raises(BermError, match="does not match"):
        project.providers().executable(TOOL)


def test_init_restores_a_lost_execute_permission(project, binary):
    project.install({TOOL: []})
    project.providers().executable(TOOL).chmod(0o644)
    with pytest.raises(BermError, match="not executable"):
        project.providers().executable(TOOL)
    project.install({TOOL: []})
    assert os.access(project.providers().executable(TOOL), os.X_OK)


def test_only_private_records_allow_an_early_start(project, binary):
    project.install({TOOL: ["1.0.0"]})
    (record,) = (project.cache / "checksums-v1").iterdir()
    record.chmod(0o666)
    assert project.early() == []
    assert [str(project.providers().executable(TOOL))] == project.early()


def test_works_without_a_cache(project, binary):
    project.cache.write_text("not a folder")
    project.install({TOOL: ["1.0.0"]})
    assert project.providers().executable(TOOL).read_text() == "genuine"


def test_default_registry_follows_lock_file_then_state_then_mirror(project, binary):
    assert project.providers().default_registry == TERRAFORM_REGISTRY
    assert project.providers(twin(TOOL)).default_registry == OPENTOFU_REGISTRY
    project.install({TOOL: []})
    assert project.providers(twin(TOOL)).default_registry == TERRAFORM_REGISTRY
    project.configure("")
    assert project.sibling("new").providers().default_registry == OPENTOFU_REGISTRY


def test_either_public_registry_names_the_same_provider(project, binary):
    assert project.install({twin(TOOL): ["1.0.0"], TOOL: []}).versions == {TOOL: "1.0.0"}
    assert project.install({twin(TOOL): []}).lock_file == "unchanged"
    providers = project.providers()
    assert providers.canonical(twin(TOOL)) == TOOL
    assert providers.check({twin(TOOL): ["~> 1.0"]}) == []
    assert providers.executable(twin(TOOL)).read_text() == "genuine"


def test_errors_say_what_to_run(project, binary):
    with pytest.raises(BermError, match=r'no version is selected\nRun "berm init"'):
        project.providers().check({TOOL: []})
    project.install({TOOL: ["1.0.0"]})
    with pytest.raises(BermError, match=r'locked at 1.0.0.*\nRun "berm init -upgrade"'):
        project.providers().check({TOOL: [">= 2"]})
    shutil.rmtree(project.root / ".terraform")
    with pytest.raises(BermError, match=r'no package for .* Run "berm init"'):
        project.providers().executable(TOOL)


def test_dev_override_needs_no_lock(project, binary):
    project.configure(f'provider_installation {{ dev_overrides {{ "acme/tool" = "{binary.parent}" }} }}')
    assert project.install({TOOL: [">= 9"]}).versions == {}
    (warning,) = project.providers().check({TOOL: [">= 9"]})
    assert warning.summary == "Provider development overrides are in effect"
    assert project.providers().executable(TOOL) == binary


def test_plugin_dirs_last_until_cleared(project, binary):
    with pytest.raises(BermError, match=r"not found in .*empty"):
        project.install({TOOL: []}, plugin_dirs=["empty"])
    with pytest.raises(BermError, match=r"not found in .*empty"):
        project.install({TOOL: []})
    assert project.install({TOOL: []}, plugin_dirs=[""]).versions == {TOOL: "2.0.0"}


def test_lock_file_changes_only_with_the_selections(project, binary):
    assert project.install({TOOL: ["< 2"]}).lock_file == "created"
    edited = b"\xef\xbb\xbf# Ours.\r\n" + project.lock_file.read_bytes().replace(b"\n", b"\r\n")
    project.lock_file.write_bytes(edited)
    assert project.install({TOOL: [">= 1"]}).lock_file == "unchanged"
    assert len(project.early()) == 1
    with pytest.raises(BermError, match="init -upgrade"):
        project.install({TOOL: [">= 2"]})
    with pytest.raises(BermError, match="Provider dependency changes detected"):
        project.install({}, readonly=True)
    assert project.lock_file.read_bytes() == edited
    assert project.install({TOOL: []}, upgrade=True).versions == {TOOL: "2.0.0"}
    assert project.lock_file.read_text().startswith("# Ours.\n")
    assert project.install({}).lock_file == "updated"
    assert "provider " not in project.lock_file.read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('provider "a.com/b/c" {\n}', "Missing required argument"),
        ('provider "a.com/b/c" {\n version = 1\n}', "plain quoted string"),
        ('provider "a.com/b/c" {\n version = "../x"\n}', "Invalid version"),
        ('provider "a.com/b/c" {\n version = "1.0.0"\n hashes = []\n}', "at least one checksum"),
        ('provider "b/c" {\n version = "1.0.0"\n}', "Non-normalized"),
        ('provider "a.com/b/c" {\n version = "1.0.0"\n}\n' * 2, "Duplicate"),
        ('# Header\rprovider "a.com/b/c" {\r version = "1.0.0"\r}', "lone CR"),
    ],
)
def test_damaged_lock_file(project, text, message):
    project.lock_file.write_text(text)
    assert project.early() == []
    with pytest.raises(BermError, match=message):
        project.providers().versions()


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("berm.install.layout", "msgspec"),
        ("berm.install.installed_providers, berm.install.installed_modules", "ssl hashlib subprocess shutil"),
        ("berm.install.provider_installer, berm.install.module_installer", "ssl logging zipfile pysequoia"),
    ],
)
def test_imports_stay_light(modules, unwanted):
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert set(unwanted.split()) & set(loaded.split()) == set()


@pytest.mark.parametrize("damage", [lambda text: text[:-20], lambda text: text.replace(b"h1:", b"h1:x"), bytes.lower])
def test_a_damaged_record_changes_nothing(project, binary, damage):
    project.install({TOOL: ["1.0.0"]})
    locked = project.lock_file.read_text()
    (record,) = (project.cache / "checksums-v1").iterdir()
    record.write_bytes(damage(record.read_bytes()))
    assert project.providers().executable(TOOL).is_file()
    record.write_bytes(damage(record.read_bytes()))
    project.lock_file.unlink()
    project.install({TOOL: ["1.0.0"]})
    assert project.lock_file.read_text() == locked
