"""`shell-init`: makes `jobs` reach this program in a shell that has a builtin of that name."""

import shlex

import click

_FUNCTION = """\
jobs() {{
  case "${{1-}}" in
    {words}) command jobtick "$@" ;;
    *) builtin jobs "$@" ;;
  esac
}}
"""


@click.command("shell-init")
@click.pass_context
def shell_init(context: click.Context) -> None:
    """Print shell code for `jobs` and completion, in bash and zsh.

    `jobs` is a shell builtin, and the builtin wins. This defines a function that sends our commands to this
    program and all else to the builtin.

    \b
    Example, for ~/.bashrc or ~/.zshrc:
      eval "$(jobtick shell-init)"
    """
    from click.shell_completion import BashComplete, ZshComplete

    program = context.find_root().command
    assert isinstance(program, click.Group)
    words = [*program.commands, "--help", "-h", "--version", "--url", "--url=*", "--prefix", "--prefix=*"]
    bash, zsh = (shell(program, {}, "jobtick", "_JOBTICK_COMPLETE") for shell in (BashComplete, ZshComplete))
    # Each shell's part is read by that shell alone, from a string: neither can parse the other's.
    parts = {
        'test -n "${BASH_VERSION-}" && test "${BASH_VERSINFO[0]}" -ge 5': (
            bash.source_template % bash.source_vars()
            + f"_jobs_completion() {{ {bash.func_name} jobtick; }}\ncomplete -o nosort -F _jobs_completion jobs"
        ),
        'test -n "${ZSH_VERSION-}" && command -v compdef >/dev/null': f"{zsh.source()}\ncompdef {zsh.func_name} jobs",
    }
    click.echo(_FUNCTION.format(words="|".join(words)), nl=False)
    for condition, code in parts.items():
        click.echo(f"if {condition}; then\n  eval {shlex.quote(code)}\nfi")
