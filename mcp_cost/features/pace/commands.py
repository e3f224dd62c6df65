"""`pace` and `calibrate`."""

from __future__ import annotations

import click

from mcp_cost import apps
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.controls import editing, sessions
from mcp_cost.core.windows import MEASURED, TASK_SIZES
from mcp_cost.features.pace import calibration, sizes, words
from mcp_cost.features.pace.allowance import CLAUDE
from mcp_cost.features.pace.words import current_pace, render


@click.command()
@click.option(
    "--task-size",
    type=click.Choice(TASK_SIZES, case_sensitive=False),
    default="medium",
    help="The size of the work ahead.",
)
@click.option(
    "--plan",
    type=click.Choice(list(sizes.PLANS), case_sensitive=False),
    help="Your subscription, which sizes the default budgets.",
)
@click.option("--no-detect-plan", is_flag=True, help="Do not look in Claude Code's config.")
@click.option("--no-estimate", is_flag=True, help="Use measurements only.")
@click.option("--session", help="A session id, or the start of one.")
@click.option(
    "--app", type=click.Choice(apps.NAMES), help="Whose allowance. By default, the session's."
)
@json_option
def pace(
    task_size: str,
    plan: str | None,
    no_detect_plan: bool,
    no_estimate: bool,
    session: str | None,
    app: str | None,
    as_json: bool,
) -> None:
    """Show whether your allowance and your limits will last."""
    here = Workspace()
    here.warn_of_config_problems()
    here.catch_up()
    view = sessions.in_app(here.view(session), app, named=bool(session))
    options = {"plan": plan or "", "detect_plan": not no_detect_plan, "estimate": not no_estimate}
    if as_json:
        print_json(current_pace(view, task_size, look_up_plan=True, **options))
    else:
        click.echo(render(view, task_size, look_up_plan=True, **options))


@click.command()
@click.option("--session-used", metavar="PERCENT", help="Share of the 5-hour window: 58.")
@click.option("--session-resets-in", "--session-resets", metavar="WHEN", help="4m, or 5pm.")
@click.option("--weekly-used", metavar="PERCENT", help="Share of the week, all models.")
@click.option("--weekly-resets", "--weekly-resets-in", metavar="WHEN", help='"Mon 9:59 AM", or 2d.')
@click.option("--model-used", metavar="PERCENT", help="Share of one model's own week.")
@click.option("--model-name", metavar="NAME", help="That model: fable.")
@click.option("--model-resets", metavar="WHEN", help="If not with the weekly window.")
@click.option("--promo-boost", metavar="PERCENT", help="What a promotion adds to the week: 50%.")
@click.option("--promo-ends", metavar="DATE", help='Its last day: "Aug 19".')
@json_option
def calibrate(as_json: bool, **typed: str | None) -> None:
    """Size your allowance from the figures on Claude Code's /usage screen."""
    here = Workspace()
    here.catch_up()
    view = sessions.in_app(here.view(), CLAUDE)
    done = calibration.calibrate(
        view,
        calibration.UsageScreen(**{field: text or "" for field, text in typed.items()}),
        "model" if editing.inside_an_app(here.db, here.env) else "user",
        lambda field: f"--{field.replace('_', '-')}",
    )
    if as_json:
        print_json(done)
        return
    for key, figures in done["calibrated"].items():
        tokens = figures["budget_weighted_tokens"]
        size = f"about {tokens:,} weighted tokens" if tokens else "too little use to size it by"
        click.echo(f"Calibrated {key} at {words.percent(figures['used_percentage'])} used: {size}.")
        if done["pace"]["windows"][key]["signal_quality"] == MEASURED:
            click.echo("A live measurement of it stays in force.")
    for key, why in done["skipped"].items():
        click.echo(f"Skipped {key}. {why}")
    if promotion := done["promotion"]:
        click.echo(
            f"Noted a boost of {promotion['boost_percent']:g}% until {promotion['ends_at']}."
        )
    click.echo(f"\n{render(view)}")
