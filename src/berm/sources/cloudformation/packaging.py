"""Points a template's local paths at S3, as `aws cloudformation package` does, and lists what is to be uploaded."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from berm.aws import archives
from berm.aws.documents import resources, section
from berm.diagnostics import BermError, Diagnostic, warning
from berm.sources.cloudformation.template import NESTING, Template, is_local

_S3, _PLAIN, _URI = ("S3Bucket", "S3Key"), ("Bucket", "Key"), ()
_MAPPING_TEMPLATES = ("RequestMappingTemplateS3Location", "ResponseMappingTemplateS3Location", "CodeS3Location")
_UPLOADED: dict[str, dict[str, tuple[str, ...]]] = {
    "AWS::ApiGateway::RestApi": {"BodyS3Location": _PLAIN},
    "AWS::ApiGatewayV2::Api": {"BodyS3Location": _PLAIN},
    "AWS::AppSync::FunctionConfiguration": dict.fromkeys(_MAPPING_TEMPLATES, _URI),
    "AWS::AppSync::GraphQLSchema": {"DefinitionS3Location": _URI},
    "AWS::AppSync::Resolver": dict.fromkeys(_MAPPING_TEMPLATES, _URI),
    "AWS::CodeCommit::Repository": {"Code.S3": _PLAIN},
    "AWS::ElasticBeanstalk::ApplicationVersion": {"SourceBundle": _S3},
    "AWS::Glue::Job": {"Command.ScriptLocation": _URI},
    "AWS::Lambda::Function": {"Code": _S3},
    "AWS::Lambda::LayerVersion": {"Content": _S3},
    "AWS::Serverless::Api": {"DefinitionUri": _PLAIN},
    "AWS::Serverless::Function": {"CodeUri": _PLAIN},
    "AWS::Serverless::GraphQLApi": {"SchemaUri": _URI},
    "AWS::Serverless::HttpApi": {"DefinitionUri": _PLAIN},
    "AWS::Serverless::LayerVersion": {"ContentUri": _PLAIN},
    "AWS::Serverless::StateMachine": {"DefinitionUri": _PLAIN},
    "AWS::StepFunctions::StateMachine": {"DefinitionS3Location": _PLAIN},
}
"""By type and property, the keys of the location that replaces a path; with none, it is an s3:// address."""
_ZIPPED = ("Code", "Code.S3", "CodeUri", "Content", "ContentUri", "SourceBundle")
_FUNCTION = "AWS::Serverless::Function"
_MANIFESTS = ("requirements.txt", "package.json", "Gemfile", "pom.xml", "build.gradle", "go.mod", "Cargo.toml")


def _local_paths(data: Any) -> Iterator[tuple[str, str, str]]:
    """Logical id, property and path. A SAM function with no code of its own has the global one, or the directory."""
    shared = section(data, "Globals", "Function")
    for name, resource in resources(data).items():
        properties = section(resource, "Properties")
        for dotted in _UPLOADED.get(resource["Type"], ()):
            *outer, last = dotted.split(".")
            location = section(properties, *outer).get(last)
            if resource["Type"] == _FUNCTION and location is None and not _is_image(data, resource):
                location = None if "InlineCode" in properties else shared.get("CodeUri", ".")
            if is_local(location):
                yield name, dotted, str(location)


def _is_image(data: Any, resource: Any) -> bool:
    properties = section(data, "Globals", "Function") | section(resource, "Properties")
    return resource["Type"] == _FUNCTION and (properties.get("PackageType") == "Image" or "ImageUri" in properties)


def unbuilt(template: Template, root: Path) -> Iterator[Diagnostic]:
    for name, dotted, location in _local_paths(template.data):
        directory, metadata = root / template.beside(location), section(template.data, "Resources", name, "Metadata")
        if dotted not in ("CodeUri", "ContentUri") or ".aws-sam" in template.name:
            continue
        manifests = [
            each for each in _MANIFESTS if os.path.isfile(directory / each) and (directory / each).stat().st_size
        ]
        if "BuildMethod" in metadata or (manifests and not os.path.isdir(directory / "node_modules")):
            detail = (
                f"The code of {name} is uploaded as it is, with no dependencies installed. If it needs any, run "
                "sam build, and then use .aws-sam/build/template.yaml as -template or as the module's source."
            )
            yield warning("Code is not built", detail, template.document.span("Resources", name))


class Package:
    def __init__(self, root: Path, bucket: str) -> None:
        self.artifacts: dict[str, dict[str, str]] = {}
        self._root = root
        self._bucket = bucket
        self._texts = {bucket}
        self._digests: dict[str, str] = {}

    def add_code(self, template: Template, data: Any) -> bool:
        """Changes `data`, a copy of the template's, and says whether it did."""
        found, problems = list(_local_paths(data)), []
        for name, dotted, location in found:
            try:
                key = self._upload(template.beside(location), dotted in _ZIPPED)
            except OSError as cause:
                detail = f"{os.path.relpath(cause.filename, self._root)} cannot be packaged: {cause.strerror}."
                problems.append(template.problem("Unreadable code", detail, "Resources", name, "Properties", dotted))
                continue
            resource = data["Resources"][name]
            resource["Properties"] = section(resource, "Properties")
            keys, (*outer, last) = _UPLOADED[resource["Type"]][dotted], dotted.split(".")
            place = (
                dict(zip(keys, (self._bucket, key), strict=True)) if keys else self._text(f"s3://{self._bucket}/{key}")
            )
            section(resource, "Properties", *outer)[last] = place
        for name, resource in resources(data).items():
            if _is_image(data, resource) and "Dockerfile" in section(resource, "Metadata"):
                detail = (
                    f"Berm does not build images. Push that of {name}, set ImageUri, and remove the Dockerfile key."
                )
                problems.append(template.problem("Container images are not supported", detail, "Resources", name))
        if problems:
            raise BermError(*problems)
        if is_local(section(data, "Globals", "Function").get("CodeUri")):
            del data["Globals"]["Function"]["CodeUri"]
        return bool(found)

    def _upload(self, name: str, zipped: bool) -> str:
        path = self._root / name
        if name not in self._digests:
            self._digests[name] = archives.digest(path)
        digest, zips = self._digests[name], zipped and archives.needs_zipping(path)
        key = digest + (".zip" if zips else path.suffix)
        packaging = "zip" if zips else "file"
        self.artifacts[key] = {
            "bucket": self._bucket,
            "key": key,
            "path": name,
            "digest": digest,
            "packaging": packaging,
        }
        return key

    def add_nested(self, resource: Any, body: str) -> None:
        key = f"{hashlib.sha256(body.encode()).hexdigest()}.template"
        self.artifacts[key] = {"bucket": self._bucket, "key": key, "body": body}
        url = f"https://s3.${{AWS::Region}}.${{AWS::URLSuffix}}/{self._bucket}/{key}"
        resource["Properties"][NESTING[resource["Type"]]] = self._text(url)

    def _text(self, text: str) -> str:
        self._texts.add(text)
        return text

    def with_substitutions(self, node: Any) -> Any:
        """The SAM transform wants locations as plain text, so they become `Fn::Sub` only after it."""
        if isinstance(node, dict):
            return {key: item if key == "Fn::Sub" else self.with_substitutions(item) for key, item in node.items()}
        if isinstance(node, list):
            return [self.with_substitutions(item) for item in node]
        return {"Fn::Sub": node} if isinstance(node, str) and node in self._texts and "${" in node else node
