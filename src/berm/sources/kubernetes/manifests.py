"""Plain manifests: the YAML and JSON files of one directory, as `kubectl apply -f` takes them."""

from __future__ import annotations

from berm.diagnostics import Diagnostics
from berm.model.declarations import Module
from berm.sources.kubernetes.documents import Document, line_of, objects_in, parse, span_for
from berm.sources.kubernetes.module import Source, builder_for, declare
from berm.sources.kubernetes.openshift import is_template, load_templates
from berm.sources.table import Site


def load(site: Site) -> Module | None:
    """Files that mention neither `apiVersion` nor `kind` are someone else's, and are passed over."""
    names = [name for name in site.matching("*.yaml", "*.yml", "*.json") if not name.endswith(".tfvars.json")]
    texts = {name: site.files.read(name).text for name in names}
    if not any("apiVersion" in text and "kind" in text for text in texts.values()):
        return None
    sources = [site.read(name) for name, text in texts.items() if "apiVersion" in text or "kind" in text]
    problems, documents = Diagnostics(), list[Document]()
    for source in sources:
        with problems.collecting():
            found = parse(source)
            is_manifest = any(isinstance(each, dict) and each.keys() & {"apiVersion", "kind"} for each, _ in found)
            for value, line in found if is_manifest else ():
                with problems.collecting():
                    span = span_for(value, source, line)
                    documents += [Document(value, span)] if is_template(value) else objects_in(value, span)
    problems.raise_errors()
    if not documents:
        return None
    builder = builder_for(site, line_of(documents[0].span.source, documents[0].span.line))
    if any(is_template(each.manifest) for each in documents):
        return load_templates(builder, site, documents)
    return declare(builder, site, Source(render=lambda variables, target: _copies(documents)))


def _copies(documents: list[Document]) -> list[Document]:
    return [copy for each in documents for copy in objects_in(each.manifest, each.span)]
