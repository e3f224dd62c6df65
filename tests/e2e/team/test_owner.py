"""What an owner decides: who may spend, and caps for a member or a repository."""

import re
import shlex

import psycopg
import pytest

from mcp_cost import __version__
from mcp_cost.errors import UserError
from mcp_cost.features.team.backend import EXCEEDED, GONE, GRANTED, REFUSED, Expense
from mcp_cost.money import USD
from tests.support.home import Home
from tests.support.postgres import PASSWORD
from tests.support.team import Session, check_out, files_holding, git

TTL_MS = 60_000


def spent(owner, *options):
    return {row["key"]: row["usd"] for row in owner("report", *options, "--json")["rows"]}


def roles(owner):
    return {row["role"]: row for row in owner("members", "--json")["members"]}


@pytest.mark.parametrize(
    ("kind", "grant"),
    [
        ("table", "GRANT UPDATE ON mcp_cost.budgets TO {group}"),
        ("column", "GRANT UPDATE (amount) ON mcp_cost.days TO {group}"),
        ("everything", "GRANT pg_write_all_data TO {group}"),
        ("schema", "GRANT CREATE ON SCHEMA mcp_cost TO {group}"),
        ("set_role", "ALTER ROLE {role} NOINHERIT; GRANT DELETE ON mcp_cost.charges TO {group}"),
        ("owner", "GRANT owner TO {group}"),
    ],
)
def test_a_role_that_could_write_through_another_is_not_admitted(database, owner, kind, grant):
    role, group = f"r_{kind}", f"g_{kind}"
    database.sql(f"CREATE ROLE {group}; CREATE ROLE {role} LOGIN IN ROLE {group}")
    database.sql(grant.format(role=role, group=group))
    with pytest.raises(UserError, match="could raise a budget"):
        owner("init", "--member", role)
    assert role not in roles(owner)


def test_a_member_that_gains_write_rights_later_is_pointed_out(database, owner):
    database.admit("late")
    database.sql("GRANT pg_write_all_data TO late")
    assert "pg_write_all_data" in roles(owner)["late"]["warning"]
    database.sql("REVOKE pg_write_all_data FROM late; GRANT pg_read_all_data TO late")
    assert "webhook" in roles(owner)["late"]["warning"]
    database.sql("REVOKE pg_read_all_data FROM late")


def test_only_the_listed_roles_and_their_members_spend_a_budget(database, owner, member):
    database.admit("intern")
    database.sql("CREATE ROLE interns ROLE intern")
    name = database.budget(10)
    ben = member(name, "ben")
    earlier = ben.reserve("a", Expense(USD), TTL_MS).hold
    owner("set", name, "--only", "ana", "--only", "interns")
    for outcome in (
        ben.reserve("b", Expense(1), TTL_MS),
        ben.record("c", Expense(USD)),
        ben.balance(),
    ):
        assert outcome[:2] == (REFUSED, "NOT_ALLOWED")
    assert ben.commit("d", earlier, Expense(USD)).status == GRANTED
    assert {member(name, r).reserve("e", Expense(1), TTL_MS).status for r in ("ana", "intern")} == {
        GRANTED
    }
    listed = roles(owner)
    assert [name in listed[r]["budgets"] for r in ("ana", "intern", "ben")] == [True, True, False]
    owner("set", name, "--everyone")
    assert ben.reserve("b", Expense(1), TTL_MS).status == GRANTED


def test_a_members_cap_replaces_its_share_and_binds_nobody_else(database, owner, member):
    name = database.budget(100, member_percent=10)
    assert "monthly limit for ana: $0.00 of $25.00" in owner(
        "set", name, "--member", "ana", "--month-usd", "25"
    )
    ana, ben = member(name), member(name, "ben")
    assert ana.reserve("a", Expense(25 * USD), TTL_MS).status == GRANTED
    assert ana.reserve("b", Expense(1), TTL_MS).code == EXCEEDED
    assert [ben.reserve(str(n), Expense(n * USD), TTL_MS).status for n in (11, 10)] == [
        REFUSED,
        GRANTED,
    ]


def test_a_default_cap_binds_each_member_who_has_none_and_every_named_one_is_capped(
    database, owner, member
):
    database.admit("newcomer")
    name = database.budget(100)
    assert "each member may spend: $3.00 a day" in owner(
        "set", name, "--each-member", "--day-usd", "3"
    )
    owner("set", name, "--member", "ana", "--member", "ben", "--day-usd", "5")
    owner("increase", name, "--member", "ben", "--member", "newcomer", "--day-usd", "1")
    for role, usd in {"ana": 5, "ben": 6, "newcomer": 4}.items():
        asked = [member(name, role).reserve(str(n), Expense(usd * USD + n), TTL_MS) for n in (1, 0)]
        assert [outcome.status for outcome in asked] == [REFUSED, GRANTED]
    owner("set", name, "--each-member", "--day-usd", "off")
    assert member(name, "newcomer").reserve("a", Expense(50 * USD), TTL_MS).status == GRANTED


@pytest.mark.parametrize("whose", [(), ("--each-member",), ("--repository", "example.com/a/b")])
def test_a_stop_says_whom_to_ask_and_gives_a_command_that_lifts_it(home, owner, join, whose):
    check_out(home.project, "git@example.com:a/b.git")
    name = join(100)
    owner("set", name, *whose, "--day-usd", "1", "--contact", "the platform team")
    session = Session(home)
    for _ in range(3):
        assert session.spend_until_stopped(0.4)
        owner(*shlex.split(session.reply["refuse"].split("the platform team to run: ")[1])[2:])
        session.prompt()
    owner("set", name, "--contact", "off")
    owner("freeze", name)
    asked = f"Ask its owner (the database role owner) to run: mcp-cost team unfreeze {name}"
    assert asked in Session(home, "next").request(0.1)


def test_members_shows_when_each_was_seen_on_which_release_and_how_well_guarded(
    tmp_path, database, owner, join, set_clock
):
    database.admit("careful", "careless", "absent_one")
    set_clock("2026-08-03 12:00Z")
    for role, config in {"careful": {}, "careless": {"worst_case": False}}.items():
        join(10, home := Home(tmp_path / role), role=role, **config)
        Session(home).request(0.1)
    listed = roles(owner)
    assert listed["careful"]["apps"] == [
        {
            "app": "claude-code",
            "release": __version__,
            "guarded": "every request is checked, and shortened to fit; a limit is a ceiling",
            "managed": False,
            "last_seen": "2026-08-03T12:00:00Z",
        }
    ]
    assert "one response can pass a limit" in listed["careless"]["apps"][0]["guarded"]
    assert listed["absent_one"]["last_seen"] is None
    assert re.search(r"absent_one: .*never seen\n", owner("members"))


@pytest.mark.parametrize(
    ("options", "ends"),
    [(("--for", "2h"), "2026-08-03 14:00Z"), ((), "2026-09-01 00:00Z")],
)
@pytest.mark.parametrize("whose", [(), ("--member", "ana"), ("--repository", "example.com/a/b")])
def test_an_increase_ends_by_itself(database, owner, member, set_clock, whose, options, ends):
    name = database.budget(1000)
    set_clock("2026-08-03 12:00Z")
    owner("set", name, *whose, "--month-usd", "10")
    assert "includes $5.00 more" in owner("increase", name, *whose, "--month-usd", "5", *options)

    def granted(key, usd):
        return member(name).reserve(key, Expense(usd * USD, repository="example.com/a/b"), 1).status

    assert (granted("a", 16), granted("b", 15)) == (REFUSED, GRANTED)
    set_clock(ends)
    assert (granted("c", 11), granted("d", 10)) == (REFUSED, GRANTED)


def test_a_removed_member_spends_no_more_and_stays_in_the_reports(database, owner, member):
    database.admit("leaver")
    name = database.budget(10)
    leaver = member(name, "leaver")
    leaver.record("a", Expense(USD))
    leaver.reserve("b", Expense(9 * USD), TTL_MS)
    owner("remove", "leaver")
    assert leaver.reserve("c", Expense(1), TTL_MS)[:2] == (REFUSED, "FORBIDDEN")
    assert ("leaver" in roles(owner), database.held_usd(name)) == (False, 0)
    assert spent(owner, name) == {"leaver": 1}


def test_removal_is_refused_where_a_group_would_keep_the_role_in(database, owner):
    database.admit("crowd", "one_of_them")
    database.sql("GRANT crowd TO one_of_them")
    with pytest.raises(UserError, match="could still spend, as it belongs to 'crowd'"):
        owner("remove", "one_of_them")
    assert "one_of_them" in roles(owner)


def test_old_holds_are_pruned_and_a_late_charge_still_counts(database, member, set_clock):
    name = database.budget(10)
    ana = member(name)
    set_clock("2026-08-03 12:00Z")
    ana.release("r", ana.reserve("ended", Expense(1), TTL_MS).hold)
    ana.reserve("left", Expense(1), TTL_MS)
    set_clock("2026-08-05 12:00Z")
    ana.reserve("new", Expense(1), TTL_MS)
    assert database.sql("SELECT key FROM mcp_cost.holds WHERE budget = %s", (name,)) == [("new",)]
    assert ana.commit("c", "left", Expense(5)).code == GONE
    assert ana.record("d", Expense(5), "left").amount == 5


def test_a_member_who_goes_quiet_holding_the_lock_holds_nobody_up_for_long(database, member):
    name = database.budget(10)
    quiet = psycopg.connect(database.url("ben"))
    quiet.execute("SELECT mcp_cost.reserve(%s, 'a', 1, 1000, '', 3)", (name,))
    assert member(name).reserve("b", Expense(1), TTL_MS).status == GRANTED
    with pytest.raises(psycopg.errors.IdleInTransactionSessionTimeout):
        quiet.commit()


def test_a_repositorys_cap_binds_every_clone_of_it_and_no_other(tmp_path, database, owner, join):
    name = database.budget(100)
    owner("set", name, "--repository", "git@example.com:Acme/API.git", "--month-usd", "2")
    remotes = [
        f"https://ci:{PASSWORD}-token@example.com/acme/api.git",
        "ssh://git@example.com:22/acme/api",
        "https://example.com/acme/web",
    ]
    sessions = []
    for n, remote in enumerate(remotes):
        home = Home(tmp_path / str(n))
        check_out(home.project, remote)
        join(0, home, name, role="ben" if n else "ana")
        sessions.append(session := Session(home))
        session.spend_until_stopped(0.5, most=(1, 8, 8)[n])
        session.status = session.command("status")
        session.leave()
    assert spent(owner, name, "--by", "repository") == {
        "example.com/acme/web": 4,
        "example.com/acme/api": 2,
    }
    assert ["limit for example.com/acme/api" in s.status for s in sessions] == [True, True, False]
    assert files_holding("-token", tmp_path / "0/home") == []


def test_spend_goes_to_the_branch_that_was_checked_out(home, database, owner, join):
    check_out(home.project, "git@example.com:acme/api.git")
    name, session = join(100), Session(home)
    session.request(0.1)
    git(home.project, "checkout", "-b", "fix/login")
    session.spend_until_stopped(0.1, most=3)
    session.leave()
    assert spent(owner, name, "--by", "branch") == {
        "example.com/acme/api:fix/login": 0.3,
        "example.com/acme/api:main": 0.1,
    }
    assert database.held_usd(name) == 0


def test_the_budget_can_be_named_in_the_environment_but_the_config_comes_first(
    home, database, join
):
    named, url = database.budget(10), database.url("ana")
    env = {"MCP_COST_TEAM_URL": url, "MCP_COST_TEAM_BUDGET": f" {named}\r\n"}
    session = Session(home, env=env)
    session.request(0.1)
    session.leave()
    misnamed = Session(home, "b", env={**env, "MCP_COST_TEAM_BUDGET": "a b"})
    assert "MCP_COST_TEAM_BUDGET: a budget's name" in misnamed.request(0.1)
    configured, session = join(10), Session(home, "c", env=env)
    session.request(0.2)
    session.leave()
    assert (database.spent_usd(named), database.spent_usd(configured)) == (0.1, 0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("set", "core"), "Give a limit"),
        (("set", "core", "--day-usd", "5,50"), "decimal comma"),
        (("set", "core", "--member-percent", "101"), "0 to 100"),
        (("set", "a';b", "--day-usd", "5"), "letters, digits"),
        (("set", "core", "--timezone", "Mars/Base"), "no time zone"),
        (("set", "absent", "--member", "ana", "--day-usd", "5"), "no budget 'absent'"),
        (("set", "NAME", "--member", "nobody", "--day-usd", "5"), "has no role"),
        (("set", "NAME", "--only", "nobody"), "has no role"),
        (("set", "NAME", "--repository", "acme/api", "--day-usd", "5"), "with its host"),
        (("increase", "NAME", "--day-usd", "5"), "nothing to increase"),
        (("increase", "NAME", "--month-usd", "5", "--for", "400d"), "up to 366 days"),
        (("alert", "NAME", "--webhook", "http://example.com/x"), "https://"),
        (("alert", "NAME", "--at", "50"), "has no webhook"),
        (("alert", "NAME", "--webhook", "https://example.com/x", "--at", "0.5"), "whole percent"),
        (("alert", "NAME", "--sender", "nobody"), "has no role"),
        (("set", "NAME", "--member", "ana", "--member", "x", "--day-usd", "5"), "has no role"),
        (("set", "NAME", "--member", "ana", "--each-member", "--day-usd", "5"), "only one of"),
        (("report", "absent"), "no budget 'absent'"),
        (("freeze", "absent"), "no budget 'absent'"),
        (("init", "--member", 'no"body'), "has no role"),
        (("init", "--member", "owner"), "could raise a budget"),
        (("remove", "owner"), "cannot be removed"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(database, owner, arguments, message):
    name = database.budget(1)
    tables = [f"SELECT * FROM mcp_cost.{t} ORDER BY 1, 2" for t in ("budgets", "caps", "increases")]
    before = list(map(database.sql, tables))
    with pytest.raises(UserError, match=message):
        owner(*(name if word == "NAME" else word for word in arguments))
    assert list(map(database.sql, tables)) == before


@pytest.mark.parametrize(
    "arguments",
    [
        ("set", "core", "--month-usd", "99"),
        ("increase", "core", "--month-usd", "99"),
        ("alert", "core", "--webhook", "off"),
        ("remove", "ben"),
    ],
)
def test_a_command_run_from_inside_an_app_code_changes_nothing(owner, arguments):
    with pytest.raises(UserError, match="Only a person"):
        owner(*arguments, CLAUDECODE="1")
