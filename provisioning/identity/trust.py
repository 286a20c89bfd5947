"""What to tell each cloud, so that it trusts the runs of one project and of no other."""

import json
from urllib.parse import urlsplit

from provisioning.identity.targets import AWS_AUDIENCE, VAULT_AUDIENCE


def aws_trust_policy(issuer: str, prefix: str) -> str:
    host = urlsplit(issuer).netloc
    statement = {
        "Effect": "Allow",
        "Principal": {"Federated": f"arn:aws:iam::ACCOUNT_ID:oidc-provider/{host}"},
        "Action": "sts:AssumeRoleWithWebIdentity",
        "Condition": {
            "StringEquals": {f"{host}:aud": AWS_AUDIENCE},
            "StringLike": {f"{host}:sub": f"{prefix}*"},
        },
    }
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]}, indent=2)


def gcp_condition(project_id: str) -> str:
    return f"assertion.terraform_project_id == {json.dumps(project_id)}"


def vault_role(project_id: str) -> str:
    role = {
        "role_type": "jwt",
        "bound_audiences": [VAULT_AUDIENCE],
        "bound_claims": {"terraform_project_id": project_id},
        "user_claim": "terraform_workspace_id",
        "token_policies": ["POLICY"],
        "token_ttl": "20m",
    }
    return json.dumps(role, indent=2)
