"""A version's lineage as W3C PROV-JSON, and its libraries as a CycloneDX bill of materials."""

from urllib.parse import quote

from wardflow.operations.audit.lineage import Lineage
from wardflow.registry.record import Environment


def provenance(shown: Lineage) -> dict[str, object]:
    """A PROV-JSON document. Stages are activities; their outputs and the model are entities."""
    model = "wardflow:" + shown["model"].replace("@", "-")
    entities = {
        "wardflow:source": {
            "prov:label": f"{shown['source']['files']} source files",
            "wardflow:sha256": shown["source"]["sha256"],
        },
        model: {"prov:label": shown["model"], "wardflow:sha256": shown["sha256"]},
    }
    activities: dict[str, object] = {}
    used, generated, associated, agents = [], [], [], {}
    for name, stage in shown["stages"].items():
        activity, output = f"wardflow:{name}", f"wardflow:{name}-output"
        activities[activity] = {"prov:label": name, "wardflow:code_sha256": stage["code_sha256"]}
        entities[output] = {"wardflow:sha256": stage["output_sha256"]}
        generated.append({"prov:entity": output, "prov:activity": activity})
        inputs = [f"wardflow:{before}-output" for before in stage["after"]] or ["wardflow:source"]
        used += [{"prov:activity": activity, "prov:entity": entity} for entity in inputs]
    for entry in shown["history"]:
        activity, person = f"wardflow:history-{entry['number']}", str(entry.get("by", entry["account"]))
        activities[activity] = {
            "prov:label": entry["event"],
            "prov:endTime": entry["time"],
            "wardflow:hash": entry["hash"],
        }
        agent = f"wardflow:agent-{quote(person, safe='')}"
        agents[agent] = {"prov:label": person}
        associated.append({"prov:activity": activity, "prov:agent": agent})
        if entry["event"] == "registered":
            generated.append({"prov:entity": model, "prov:activity": activity})
            used += [
                {"prov:activity": activity, "prov:entity": f"wardflow:{name}-output"}
                for name in shown["stages"]
            ]
        elif entry["event"] != "approvers changed":
            used.append({"prov:activity": activity, "prov:entity": model})
    relations = {"used": used, "wasGeneratedBy": generated, "wasAssociatedWith": associated}
    return {
        "prefix": {"wardflow": f"urn:wardflow:{shown['sha256']}:"},
        "entity": entities,
        "activity": activities,
        "agent": agents,
        **{kind: {f"_:{kind}{n}": item for n, item in enumerate(items)} for kind, items in relations.items()},
    }


def bill_of_materials(shown: Lineage, environment: Environment) -> dict[str, object]:
    name, _, number = shown["model"].partition("@")
    libraries = [
        {
            "type": "library",
            "name": package,
            "version": version,
            "purl": f"pkg:pypi/{quote(package)}@{quote(version)}",
        }
        for package, version in environment["packages"].items()
    ]
    hashes = [{"alg": "SHA-256", "content": shown["sha256"]}]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "timestamp": shown["registered"],
            "component": {
                "type": "machine-learning-model",
                "name": name,
                "version": number,
                "hashes": hashes,
            },
        },
        "components": [{"type": "platform", "name": "python", "version": environment["python"]}, *libraries],
    }
