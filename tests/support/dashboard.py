"""The dashboard in this process."""

from jinja2 import BytecodeCache

from jobtick.web import create_app

TOKEN = "made-up-token-of-the-dashboard"


class _CompiledTemplates(BytecodeCache):
    """Each application would compile them anew."""

    def __init__(self):
        self._code = {}

    def load_bytecode(self, bucket):
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket):
        self._code[bucket.key, bucket.checksum] = bucket.code


_TEMPLATES = _CompiledTemplates()


def dashboard_app(*server, **options):
    app = create_app(*server, **options)
    app.jinja_env.bytecode_cache = _TEMPLATES
    return app


def dashboard_client(*server, **options):
    """A client that the application has let in."""
    return dashboard_app(*server, authorize=lambda environ: True, **options).test_client()
