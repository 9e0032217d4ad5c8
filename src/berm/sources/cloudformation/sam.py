"""Runs the SAM transform here, with the makers' translator, and notes which resource each result came from."""

from __future__ import annotations

import copy
import logging
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from berm.aws.documents import resources, section
from berm.diagnostics import BermError, Diagnostic, needing_extra
from berm.sources.cloudformation.template import Template

TRANSFORM = "AWS::Serverless-2016-10-31"
_MAKER = "BermMaker"
_IMPLICIT = {"ServerlessRestApi": "Api", "ServerlessHttpApi": "HttpApi"}


def is_translatable(data: Any) -> bool:
    """Other macros, and applications from the repository, need the service. It then runs this transform too."""
    applications = [each for each in resources(data).values() if each["Type"] == "AWS::Serverless::Application"]
    published = any("ApplicationId" in section(each, "Properties", "Location") for each in applications)
    return data.get("Transform") in (TRANSFORM, [TRANSFORM]) and not published and "'Fn::Transform'" not in str(data)


def translate(template: Template, data: Any, parameters: Mapping[str, str], region: str) -> Any:
    with needing_extra("CloudFormation", "cloudformation"):
        from samtranslator.model.exceptions import InvalidDocumentException
        from samtranslator.parser.parser import Parser
        from samtranslator.translator.translator import Translator
        from samtranslator.utils.py27hash_fix import to_py27_compatible_template, undo_mark_unicode_str_in_template

    logging.getLogger("samtranslator").setLevel(logging.ERROR)  # It warns of metrics that only the service publishes.
    marked, values = copy.deepcopy(data), dict(parameters)
    for name, resource in resources(marked).items():
        if resource["Type"].startswith("AWS::Serverless::"):
            resource["Metadata"] = section(resource, "Metadata") | {_MAKER: name}
    session: Any = SimpleNamespace(region_name=region)
    try:
        # Logical ids hold hashes, which come out as the service's only in this order of keys.
        to_py27_compatible_template(marked, values)
        translator = Translator(None, Parser(), boto_session=session)
        result = translator.translate(marked, values, passthrough_metadata=True, get_managed_policy_map=dict)
        result = undo_mark_unicode_str_in_template(result)
    except InvalidDocumentException as failure:
        raise BermError(*[_problem(template, cause.message) for cause in failure.causes]) from None
    except (AttributeError, LookupError, TypeError, ValueError) as cause:
        raise BermError(_problem(template, f"The translator failed on a value of the wrong shape: {cause}.")) from None
    for name, resource in resources(result).items():
        maker = section(resource, "Metadata").get(_MAKER)
        if maker:
            del resource["Metadata"]
            if own := section(data, "Resources", maker, "Metadata"):
                resource["Metadata"] = own
        template.generated_by[name] = maker or _implied_maker(name, data)
    return result


def _implied_maker(name: str, data: Any) -> str:
    """An implicit API comes from the first function with such an event; the rest start with their maker's name."""
    for prefix, kind in _IMPLICIT.items():
        for maker, resource in resources(data).items() if name.startswith(prefix) else ():
            if any(section(event).get("Type") == kind for event in section(resource, "Properties", "Events").values()):
                return maker
    return max((each for each in resources(data) if name.startswith(each)), key=len, default="")


def _problem(template: Template, message: str) -> Diagnostic:
    found = re.search(r"with id \[(\w+)\]", message)
    return template.problem("Invalid SAM template", message, *(("Resources", found[1]) if found else ("Transform",)))
