"""Application credentials, against the real Keystone."""

import dataclasses
import json
import logging
import uuid

import pytest
from keystoneauth1.identity import v3
from keystoneauth1.session import Session

from magnum_capi.cloud import credentials, logins, server_groups
from magnum_capi.cloud.client import Client
from magnum_capi.errors import CredentialRejected, InvalidInput, Misconfigured, Unavailable
from magnum_capi.sandbox import accounts, loopback
from tests.support.cloud import context_of, poll_context
from tests.support.magnum import User

pytest_plugins = ["tests.support.cloud"]

CERTIFICATE = "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n"


def session_of(auth_url, credential_id, secret):
    login = v3.ApplicationCredential(
        auth_url, application_credential_id=credential_id, application_credential_secret=secret
    )
    return Session(login, session=loopback.session())


def token_of(credential):
    session = session_of(credential.auth_url, credential.id, credential.secret)
    return session.auth.get_access(session)


def test_a_credential_logs_in_to_the_callers_project(credential, tenant, keystone, sandbox):
    token = token_of(credential)
    assert (token.user_id, token.project_id) == (credential.user_id, tenant.project_id)
    assert set(token.role_names) == {"member", "reader", "load-balancer_member"}
    assert credential.auth_url == sandbox.settings.keystone_url
    assert (credential.region, credential.ca_bundle) == (accounts.REGION, None)
    [stored] = keystone.credentials(tenant)
    assert stored["name"].startswith("magnum-test-")
    assert not stored["unrestricted"]
    credentials.verify(credential)


def test_an_admins_credential_is_no_admin(sandbox, keystone, tenant, configure):
    boss = keystone.create_account(tenant.account.project, roles=["admin"])
    context = context_of(sandbox.session(boss))
    configure("magnum_capi", credential_roles=["Admin", "Member"])
    assert set(token_of(credentials.create(context, "p-")).role_names) == {"member", "reader"}
    configure("magnum_capi", credential_roles=["admin"])
    with pytest.raises(Misconfigured) as error:
        credentials.create(context, "p-")
    assert "credential_roles" in error.value.operator_text


def test_a_role_that_implies_admin_is_left_out(
    sandbox, keystone, tenant, configure, keystone_front
):
    """Keystone's default forbids such a rule, so the proxy supplies it."""
    rules = (
        '{"role_inferences": ['
        '{"prior_role": {"name": "manager"}, "implies": [{"name": "owner"}]},'
        '{"prior_role": {"name": "owner"}, "implies": [{"name": "admin"}]}]}'
    )
    keystone_front.fail("GET /v3/role_inferences", status=200, body=rules)
    boss = keystone.create_account(tenant.account.project, roles=["admin"])
    configure("magnum_capi", credential_roles=["manager", "member"])
    made = credentials.create(context_of(sandbox.session(boss)), "p-")
    assert set(token_of(made).role_names) == {"member", "reader"}


def test_a_caller_with_none_of_the_roles(sandbox, keystone, tenant, configure):
    reader = User(sandbox, keystone.create_account(tenant.account.project, roles=["reader"]))
    with pytest.raises(InvalidInput, match=r"load-balancer_member, member\. .* only: reader"):
        credentials.create(context_of(reader.session), "p-")
    assert keystone.credentials(reader) == []


def test_a_caller_logged_in_with_an_application_credential(credential, tenant):
    restricted = session_of(credential.auth_url, credential.id, credential.secret)
    with pytest.raises(InvalidInput, match="no restricted application credential"):
        credentials.create(context_of(restricted), "p-")
    url = f"{credential.auth_url}/users/{tenant.user_id}/application_credentials"
    body = {"application_credential": {"name": "mine", "unrestricted": True}}
    own = tenant.session.post(url, json=body).json()["application_credential"]
    unrestricted = session_of(credential.auth_url, own["id"], own["secret"])
    credentials.verify(credentials.create(context_of(unrestricted), "p-"))


def test_a_lost_answer_makes_no_second_credential(caller, tenant, keystone, keystone_front):
    keystone_front.fail("POST .*/application_credentials", status=504, after=True, times=1)
    made = credentials.create(caller, "p-")
    assert [each["id"] for each in keystone.credentials(tenant)] == [made.id]
    credentials.verify(made)


def test_a_bad_option_leaves_no_credential(caller, tenant, keystone, configure, tmp_path):
    configure("magnum_capi", region_name="Atlantis")
    with pytest.raises(Misconfigured) as error:
        credentials.create(caller, "p-")
    assert "(RegionOne). 'Atlantis' has none" in error.value.operator_text
    configure("magnum_capi", region_name=None, cloud_ca_file=str(tmp_path / "absent"))
    with pytest.raises(Misconfigured) as error:
        credentials.create(caller, "p-")
    assert "cloud_ca_file" in error.value.operator_text
    assert keystone.credentials(tenant) == []


def test_the_ca_bundle_is_todays_and_holds_only_certificates(caller, configure, tmp_path):
    magnums, ours = tmp_path / "magnum.pem", tmp_path / "driver.pem"
    first, second = CERTIFICATE.format("AAAA"), CERTIFICATE.format("BBBB")
    key = CERTIFICATE.format("CCCC").replace("CERTIFICATE", "PRIVATE KEY")
    magnums.write_text(first)
    configure("drivers", openstack_ca_file=str(magnums))
    assert credentials.create(caller, "p-").ca_bundle == first
    ours.write_text(f"# Zertifikat ä\n{first}{key}{second}", "utf-8-sig", newline="\r\n")
    configure("magnum_capi", cloud_ca_file=str(ours))
    assert credentials.ca_bundle() == first + second
    for text, complaint in ((key, "no PEM certificate"), (first * 6000, "over 300 KiB")):
        ours.write_text(text)
        with pytest.raises(Misconfigured) as error:
            credentials.ca_bundle()
        assert complaint in error.value.operator_text


@pytest.mark.parametrize("fate", ["revoked", "wrong secret", "disabled", "removed", "deleted"])
def test_a_dead_credential_is_rejected(credential, tenant, keystone, fate):
    user = f"/users/{tenant.user_id}"
    match fate:
        case "revoked":
            keystone.delete_credential(tenant, credential.id)
        case "wrong secret":
            credential = dataclasses.replace(credential, secret="wrong")
        case "disabled":
            keystone.request("PATCH", user, {"user": {"enabled": False}})
        case "removed":
            grants = f"/projects/{tenant.project_id}{user}/roles"
            for role in keystone.request("GET", grants)["roles"]:
                keystone.request("DELETE", f"{grants}/{role['id']}")
        case "deleted":
            keystone.delete_user(tenant)
    with pytest.raises(CredentialRejected, match=credential.id):
        credentials.verify(credential)
    with pytest.raises(CredentialRejected):
        server_groups.sweep(credential, "p-")


def test_the_owner_or_a_poll_revokes_and_again_is_done(caller, tenant, keystone):
    for context in caller, poll_context():
        made = credentials.create(caller, "p-")
        for _ in range(2):
            credentials.revoke(context, made.user_id, made.id)
            assert keystone.credentials(tenant) == []


def test_a_refused_revocation_names_what_remains(credential, colleague):
    context = context_of(colleague.session)
    with pytest.raises(Misconfigured, match=f"{credential.id} of user {credential.user_id}"):
        credentials.revoke(context, credential.user_id, credential.id)
    with pytest.raises(Misconfigured, match=rf"magnum-test-\* of user {credential.user_id}"):
        credentials.sweep(context, credential.user_id, "magnum-test-")
    credentials.verify(credential)


def test_a_sweep_takes_only_the_prefix(caller, tenant, keystone):
    kept = {credentials.create(caller, prefix).id for prefix in ("magnum-b-", "my-magnum-a-")}
    for _ in range(2):
        credentials.create(caller, "magnum-a-")
    credentials.sweep(poll_context(), tenant.user_id, "magnum-a-")
    assert {each["id"] for each in keystone.credentials(tenant)} == kept


def test_a_deleted_users_credentials_are_done(credential, tenant, keystone):
    keystone.delete_user(tenant)
    credentials.sweep(poll_context(), credential.user_id, "magnum-test-")
    credentials.revoke(poll_context(), credential.user_id, credential.id)
    with pytest.raises(CredentialRejected):
        credentials.verify(credential)


def test_a_proxys_404_does_not_count_as_revoked(credential, caller, keystone_front):
    keystone_front.fail("application_credentials", status=404)
    with pytest.raises(Unavailable):
        credentials.revoke(caller, credential.user_id, credential.id)
    with pytest.raises(Unavailable):
        credentials.sweep(caller, credential.user_id, "magnum-test-")


def test_no_secret_reaches_a_debug_log(caller, sandbox, caplog):
    with caplog.at_level(logging.DEBUG):
        made = credentials.create(caller, prefix := f"{uuid.uuid4()}-")
        credentials.verify(made)
        server_groups.ensure(made, f"{prefix}group", "affinity")
        credentials.sweep(poll_context(), made.user_id, prefix)
        with pytest.raises(CredentialRejected) as error:
            credentials.verify(made)
    assert "application_credentials: 201" in caplog.text
    for secret in made.secret, caller.auth_token, sandbox.settings.password:
        assert secret not in f"{caplog.text} {error.value.operator_text} {made!r}"


def test_a_single_sign_on_user_is_told_the_cure(caller, keystone_front):
    """Only a real identity provider could cause it, so the proxy gives Keystone's own words."""
    words = (
        "Invalid application credential: Could not find role assignment with role: 1, user or "
        "group: 2, project, domain, or system: 3."
    )
    body = json.dumps({"error": {"message": words}})
    keystone_front.fail("POST .*/application_credentials", status=400, body=body)
    with pytest.raises(InvalidInput, match=r"single sign-on.*to your user directly"):
        credentials.create(caller, "p-")


def test_reader_is_named_and_is_not_enough(sandbox, keystone, tenant, configure):
    onlooker = keystone.create_account(tenant.account.project, roles=["reader"])
    with pytest.raises(InvalidInput, match="You have none of them, only: reader"):
        credentials.create(context_of(sandbox.session(onlooker)), "p-")
    client = Client(logins.of(context_of(tenant.session)))
    token = client.token()
    named = credentials._role_ids(client, token)
    assert token.role_ids[token.role_names.index("reader")] in named


def test_verify_ca_is_honoured_unless_a_bundle_is_named(caller, configure, tmp_path):
    configure("drivers", verify_ca=False)
    assert not credentials.create(caller, "p-").verify
    (bundle := tmp_path / "ca.pem").write_text(CERTIFICATE.format("QQ=="))
    configure("magnum_capi", cloud_ca_file=str(bundle))
    assert credentials.create(caller, "p-").verify
