"""The provider's schema, and the values of its resource types."""

from __future__ import annotations

from typing import Any

from berm.kubernetes.client import Json
from berm.providers.kubernetes.objects import holds_data, is_secret
from berm.providers.schema_documents import Document, DocumentSchema
from berm.values.core import Map, Object, Value
from berm.values.types import STRING, object_of
from berm.values.verbatim import as_value

OBJECT, HOOKS, RELEASE, CLUSTER = "k8s_object", "k8s_hooks", "k8s_release", "k8s_cluster"
DELETE_HOOKS = "k8s_delete_hooks"


def _schema(**attributes: tuple[Any, str, str]) -> Document:
    described = {
        name: {"nested_type" if isinstance(of, dict) else "type": of, "description": text, role: True}
        for name, (of, role, text) in attributes.items()
    }
    return {"version": 0, "block": {"attributes": described}}


_SECRET = {"nesting_mode": "map", "attributes": {"value": {"type": "string", "required": True, "sensitive": True}}}
_RENDERED = ("dynamic", "optional", "What the source knows about its rendering. It is not stored.")
_HOOKS = ("dynamic", "required", "Each with its `events`, `delete_policy` and `manifest`, in order.")
DOCUMENT: Document = {
    "provider": _schema(
        config_path=("string", "optional", "The kubeconfig, if it is not the one that kubectl would use."),
        context=("string", "optional", "The kubeconfig's context."),
        namespace=("string", "optional", "The namespace of objects that name none."),
        timeout=("string", "optional", 'How long to wait for an object to be healthy, such as "10m".'),
    ),
    "resource_schemas": {
        OBJECT: _schema(
            id=("string", "computed", "KIND.GROUP/NAMESPACE/NAME."),
            manifest=("dynamic", "required", "The object, without its status and the fields of controllers."),
            secret=(_SECRET, "optional", "A Secret's data, in Base64."),
            keep=("bool", "optional", "The object is never deleted, only forgotten."),
            holds_data=("bool", "computed", "It is a pet."),
            managed_by=("string", "computed", "What applied it, until Berm has taken it over."),
            unfinished=("bool", "computed", "The last apply failed here, so the next one tries again."),
            rendered=_RENDERED,
        ),
        HOOKS: _schema(
            id=("string", "required", "NAMESPACE/RELEASE/pre, or /post for those that run after the objects."),
            hooks=_HOOKS,
            event=("string", "optional", "Why they last ran: install or upgrade; or adopt, for which none runs."),
            revision=("number", "computed", "Counts the times that they were due."),
            rendered=_RENDERED,
        ),
        DELETE_HOOKS: _schema(
            id=("string", "required", "NAMESPACE/RELEASE/pre-delete, or /post-delete."),
            installed=("string", "computed", "When their release was installed."),
            hooks=_HOOKS,
            rendered=_RENDERED,
        ),
        RELEASE: _schema(
            id=("string", "required", "NAMESPACE/RELEASE."),
            chart=("string", "required", "NAME-VERSION."),
            revision=("number", "required", "The one that the objects were rendered as."),
            server_side=("bool", "computed", "Helm would apply it on the server, and conflict with Berm over fields."),
            rendered=_RENDERED,
        ),
    },
    "ephemeral_resource_schemas": {
        CLUSTER: _schema(
            discover=("bool", "optional", "Whether `api_versions` is wanted."),
            api_versions=(["list", "string"], "computed", "The group versions and kinds that it serves."),
            version=("string", "computed", "Its version. Null while the provider's configuration is unknown."),
            namespace=("string", "computed", "The namespace of objects that name none."),
            release=("string", "optional", "The name of a Helm release."),
            release_namespace=("string", "optional", "Where it is, if not in `namespace`."),
            record=("dynamic", "computed", "Its latest revision, if it has one."),
            config_path=("string", "computed", "As configured."),
            context=("string", "computed", "The context in use."),
        )
    },
}
_SCHEMAS = DocumentSchema(DOCUMENT)
_SECRET_ENTRY = object_of({"value": STRING})


def value_of(type_name: str, **attributes: Any) -> Value:
    """Those that are left out, None or false are null."""
    schema = _SCHEMAS.resource("ephemeral" if type_name == CLUSTER else "managed", type_name)
    assert schema
    given = {name: as_value(item) for name, item in attributes.items() if item is not None and item is not False}
    return Object(schema.block.empty | given)


def object_value(object_id: str, view: Json, **attributes: Any) -> Value:
    """A Secret's data goes where the schema marks it, key by key, so that a plan can show which keys change."""
    secret = None
    if is_secret(view) and isinstance(data := view.get("data"), dict):
        view = {key: item for key, item in view.items() if key != "data"}
        entries = {key: Object(value=text if type(text) is str else STRING.unknown) for key, text in data.items()}
        secret = Map(entries, _SECRET_ENTRY) if entries else None
    return value_of(OBJECT, id=object_id, manifest=view, secret=secret, holds_data=holds_data(view), **attributes)
