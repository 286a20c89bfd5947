terraform {
  required_version = ">= 1.6"

  required_providers {
    postgresql = {
      source  = "cyrilgdn/postgresql"
      version = ">= 1.26, < 2.0"
    }
    random = {
      source  = "hashicorp/random"
      version = ">= 3.6, < 4.0"
    }
  }
}

# The login comes from PGUSER, PGPASSWORD and PGSSLMODE.
provider "postgresql" {
  host = var.server_host
  port = var.server_port

  # Keeps the provider to statements that CREATEDB and CREATEROLE allow. A superuser may run those too.
  superuser = false
}

# Letters and digits only, so that it needs no escaping in a connection address.
resource "random_password" "owner" {
  length  = 32
  special = false
}

resource "postgresql_role" "owner" {
  name     = "${var.database_name}_owner"
  login    = true
  password = random_password.owner.result

  # The limit is on the role because a full database would also lock out the run that raises it.
  connection_limit  = var.connection_limit
  statement_timeout = var.query_timeout_minutes * 60 * 1000
}

resource "postgresql_database" "this" {
  name     = var.database_name
  owner    = postgresql_role.owner.name
  encoding = "UTF8"
}

# PostgreSQL lets every role connect to a new database, and only the owner's rights can take that away.
# Unless PGUSER is a superuser it lacks them, and its REVOKE would do nothing without failing.
# So a second login, which has the owner's rights but not its limits, does that one job.
resource "random_password" "manager" {
  length  = 32
  special = false
}

resource "postgresql_role" "manager" {
  name     = "${var.database_name}_manager"
  login    = true
  password = random_password.manager.result
  roles    = [postgresql_role.owner.name]
}

# It starts in the `postgres` database, so that a plan still works if this one has been dropped.
provider "postgresql" {
  alias = "manager"

  host      = var.server_host
  port      = var.server_port
  username  = postgresql_role.manager.name
  password  = random_password.manager.result
  superuser = false
}

resource "postgresql_grant" "no_public_access" {
  provider = postgresql.manager

  database    = postgresql_database.this.name
  role        = "public"
  object_type = "database"
  privileges  = []
}
