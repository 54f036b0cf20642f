"""Create Superset's own database and its admin. start.py runs this in Superset's environment.

The same as `superset db upgrade`, `init` and `fab create-admin`, in one process and with no password on a command line.
"""

import json
import sys
from pathlib import Path

from flask_migrate import upgrade
from superset.app import create_app
from superset.extensions import appbuilder

login = json.loads(Path(sys.argv[1]).read_text())
with create_app().app_context():
    upgrade()
    appbuilder.add_permissions(update_perms=True)
    users = appbuilder.sm
    users.sync_role_definitions()
    users.add_user(login["username"], "Demo", "Admin", "admin@example.com", users.find_role("Admin"), login["password"])
