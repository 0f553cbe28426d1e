"""A CronJob's pod, as one command."""

import re
from typing import Any

from jobtick.errors import ScheduleError, shown
from jobtick.importers.entry import Draft
from jobtick.importers.kubernetes.env import Catalog, Environment
from jobtick.importers.kubernetes.values import items, left_over, table, text
from jobtick.importers.kubernetes.yaml_tree import HELM
from jobtick.importers.words import Variable, Word, as_argv, as_shell, literal

_SIDECAR = re.compile(r"proxy|sidecar|istio|envoy|linkerd|fluent|vault|otel|datadog|exporter")
_POD_KEYS = (
    "containers restartPolicy dnsPolicy schedulerName terminationGracePeriodSeconds activeDeadlineSeconds"
)
_CONTAINER_KEYS = (
    "name image command args env envFrom workingDir imagePullPolicy "
    "terminationMessagePath terminationMessagePolicy"
)


def carry_pod(
    draft: Draft, template: dict[str, Any], metadata: dict[str, Any], catalog: Catalog, docker: bool
) -> None:
    """Set `command`, `env`, `env_file` and `cwd`. With `docker` it runs in its image even if it has a command."""
    pod = table(template, "spec")
    container = _main_container(draft, template, text(metadata, "name").strip())
    if "{{" in text(container, "image"):
        raise ScheduleError(HELM)
    env = Environment(draft, container, text(metadata, "namespace").strip(), catalog)
    command, arguments = (env.expanded(items(container, key, str)) for key in ("command", "args"))
    own = {name: word for name, word in env.words.items() if word != [Variable(name)]}
    if command and not docker:
        words = _on_the_worker(draft, container, env, own) + command + arguments
    else:
        words = _through_docker(draft, container, env, own, command[:1]) + command[1:] + arguments
    draft.fields["command"] = as_argv(words) or as_shell(words)
    draft.own_file_last = True

    if (grace := text(pod, "terminationGracePeriodSeconds").strip()) not in ("", "10", "30"):
        draft.warn(
            f"terminationGracePeriodSeconds {shown(grace)} is not carried: SIGKILL follows after 10 s."
        )
    if rest := left_over(pod, _POD_KEYS) + left_over(container, _CONTAINER_KEYS):
        draft.warn(f"Left behind with the pod: {', '.join(dict.fromkeys(rest))}.")


def _on_the_worker(
    draft: Draft, container: dict[str, Any], env: Environment, own: dict[str, Word]
) -> list[Word]:
    """Answers the words that go before the command."""
    draft.warn(
        f"It ran in the image {text(container, 'image').strip()[:200]}. The worker must have that image's "
        "programs and files. To run it in the image, pass --docker."
    )
    draft.fields["env"] = {name: value for name, word in own.items() if (value := literal(word)) is not None}
    draft.fields["env_file"] = [f"-{path}" for path in env.files] or None
    draft.fields["cwd"] = text(container, "workingDir") or None
    computed: list[Word] = [[f"{name}=", *word] for name, word in own.items() if literal(word) is None]
    return [["env"], *computed] if computed else []


def _through_docker(
    draft: Draft, container: dict[str, Any], env: Environment, own: dict[str, Word], program: list[Word]
) -> list[Word]:
    """Answers the words up to the image's name."""
    image, folder = text(container, "image").strip(), text(container, "workingDir")
    if not re.fullmatch(r"\w\S*", image):
        lead = "It is to run in docker" if program else "The container has no command"
        raise ScheduleError(f"{lead}, and its image is {shown(image)}. Give one.")
    draft.warn(
        f"It runs {'in' if program else 'the entrypoint of'} the image {image[:200]}, through docker. "
        "A container outlives a killed worker, so that a retry can then overlap it."
    )
    # The worker reads them too, so that their values are masked in the output and can stand for $(NAME).
    draft.fields["env_file"] = env.files or None
    words: list[Word] = [["docker"], ["run"], ["--rm"]]
    if text(container, "imagePullPolicy").strip() in ("Always", "Never"):
        words += [["--pull"], [text(container, "imagePullPolicy").strip().lower()]]
    for path in env.files:
        words += [["--env-file"], [path]]
    for name in env.words:
        words += [["--env"], [f"{name}=", *own[name]] if name in own else [name]]
    if folder:
        words += [["--workdir"], [folder]]
    if program:
        words += [["--entrypoint"], *program]
    return [*words, [image]]


def _main_container(draft: Draft, template: dict[str, Any], job_name: str) -> dict[str, Any]:
    containers: list[dict[str, Any]] = items(table(template, "spec"), "containers", dict)
    if not containers:
        raise ScheduleError("It has no container under spec.jobTemplate.spec.template.spec.containers.")
    annotations = table(table(template, "metadata"), "annotations")
    default = text(annotations, "kubectl.kubernetes.io/default-container")

    def doubt(container: dict[str, Any]) -> tuple[bool, ...]:
        name = text(container, "name")
        return name != default, name != job_name, bool(_SIDECAR.search(f"{name} {text(container, 'image')}"))

    main = min(containers, key=doubt)
    if others := [shown(text(container, "name")) for container in containers if container is not main]:
        chosen = shown(text(main, "name"))
        draft.warn(f"Only the container {chosen} is carried. Left behind as sidecars: {', '.join(others)}.")
    return main
