"""Builders for the dashboards and their panel types, with shared defaults."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = Builder[model.Panel]

DATASOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
TARGET_SELECTOR = 'cluster=~"$cluster", job=~"$job", instance=~"$instance"'
# Query placeholders. The lease label includes the namespace, and source="leases" (the watch) is always selected.
SELECTORS = {
    "@exporter": TARGET_SELECTOR,
    "@source": f'{TARGET_SELECTOR}, namespace=~"$namespace", source=~"$source"',
    "@lease": f'{TARGET_SELECTOR}, lease=~"($namespace)(/.*)?|", source=~"leases|$source"',
    "@step": "$__rate_interval",
    "@range": "$__range",
}


@dataclass
class Statistic:
    """A single-value query, shown in orange from `warning_threshold` and in red from `critical_threshold`."""

    title: str
    query: str
    unit: str = "none"
    warning_threshold: float | None = None
    critical_threshold: float | None = None

    def build_thresholds(self) -> dashboard.ThresholdsConfig:
        levels = [("orange", self.warning_threshold), ("red", self.critical_threshold)]
        steps = [model.Threshold(value=value, color=color) for color, value in levels if value is not None]
        base = model.Threshold(color="green" if steps else "text")
        return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps([base, *steps])


def expand_selectors(query: str) -> str:
    return re.sub(r"@\w+", lambda match: SELECTORS[match[0]], query)


def build_target(index: int, query: str) -> prometheus.Dataquery:
    return (
        prometheus.Dataquery()
        .ref_id(string.ascii_uppercase[index])
        .datasource(DATASOURCE)
        .expr(expand_selectors(query))
    )


def build_stat_panel(statistic: Statistic, description: str, width: int = 4) -> Panel:
    panel = stat.Panel().title(statistic.title).description(description).datasource(DATASOURCE).span(width).height(4)
    panel.unit(statistic.unit).no_value("0").thresholds(statistic.build_thresholds()).graph_mode(
        options.BigValueGraphMode.NONE
    )
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return panel.with_target(build_target(0, statistic.query).instant())


def build_graph_panel(title: str, description: str, unit: str, queries: dict[str, str], width: int = 12) -> Panel:
    """`queries` maps each legend format to its query."""
    panel = timeseries.Panel().title(title).description(description).datasource(DATASOURCE).span(width).height(8)
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.TABLE)
    panel.legend(legend.placement(options.LegendPlacement.BOTTOM).calcs(["lastNotNull", "max"]))
    panel.unit(unit).no_value("None in this period.").min(0).draw_style(options.GraphDrawStyle.LINE).fill_opacity(8)
    return panel.targets(
        [build_target(index, query).legend_format(name) for index, (name, query) in enumerate(queries.items())]
    )


def build_heatmap_panel(title: str, description: str, query: str) -> Panel:
    panel = heatmap.Panel().title(title).description(description).datasource(DATASOURCE).span(24).height(9)
    panel.unit("none").no_value("None in this period.").calculate(False).y_axis(heatmap.YAxisConfig().unit("s"))
    panel.color(heatmap.HeatmapColorOptions().scheme("Blues").fill("dark-blue").steps(32).exponent(0.5))
    return panel.with_target(build_target(0, query).format(PromQueryFormat.HEATMAP).legend_format("{{le}}"))


def build_table_panel(
    title: str, description: str, columns: Sequence[Statistic], links: dict[str, str] | None = None
) -> Panel:
    """Builds a table with one row per label set. A column with an empty title contributes only its labels."""
    panel = table.Panel().title(title).description(description).datasource(DATASOURCE).span(24).height(9)
    panel.unit("none").no_value("-").cell_options(options.TableAutoCellOptions())
    # Grafana's defaults, since the SDK's include a footer that the schema has dropped.
    panel.build().options = {}
    panel.targets(
        [
            build_target(index, column.query).instant().format(PromQueryFormat.TABLE)
            for index, column in enumerate(columns)
        ]
    )
    names = {f"Value #{letter}": column.title for letter, column in zip(string.ascii_uppercase, columns)}
    hidden = ["Time", "Value", *(name for name, title in names.items() if not title)]
    organize = {"excludeByName": dict.fromkeys(hidden, True), "renameByName": names}
    panel.transformations([model.DataTransformerConfig("merge", options={})])
    panel.with_transformation(model.DataTransformerConfig("organize", options=organize))
    for column in filter(lambda column: column.title, columns):
        settings = {
            "unit": column.unit,
            "thresholds": column.build_thresholds().build(),
            "custom.cellOptions": {"type": "color-text"},
        }
        panel.override_by_name(column.title, [model.DynamicConfigValue(*setting) for setting in settings.items()])
    if links:
        shared_parameters = "${datasource:queryparam}&${cluster:queryparam}&${__url_time_range}"
        source_parameter = "var-source=${__value.raw:percentencode}"
        urls = [
            {"title": name, "url": f"/d/ctrlog-{uid}?{source_parameter}&{shared_parameters}"}
            for name, uid in links.items()
        ]
        panel.override_by_name("source", [model.DynamicConfigValue("links", urls)])
    return panel


def build_dashboard(
    uid: str, title: str, description: str, leader_change_query: str, panels: Sequence[Panel]
) -> model.Dashboard:
    builder = dashboard.Dashboard(f"ctrlog / {title}").uid(f"ctrlog-{uid}").description(description).tags(["ctrlog"])
    builder.refresh("1m").time("now-3h", "now").tooltip(model.DashboardCursorSync.CROSSHAIR)
    dashboard_links = dashboard.DashboardLink("ctrlog").type(model.DashboardLinkType.DASHBOARDS).tags(["ctrlog"])
    builder.link(dashboard_links.include_vars(True).keep_time(True))
    leader_annotation = dashboard.AnnotationQuery().name("Leader changes").datasource(DATASOURCE).icon_color("purple")
    builder.annotation(leader_annotation.expr(expand_selectors(leader_change_query)))
    builder.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    label_matchers: list[str] = []
    for name in ["cluster", "job", "instance", "namespace", "source"]:
        variable = dashboard.QueryVariable(name).label(name.title()).datasource(DATASOURCE)
        variable.query(f"label_values(ctrlog_source_present{{{', '.join(label_matchers)}}}, {name})")
        variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(model.VariableSort.ALPHABETICAL_ASC)
        variable.multi(True).include_all(True).all_value(".*")
        builder.with_variable(variable.current(model.VariableOption(text="All", value="$__all")))
        label_matchers.append(f'{name}=~"${name}"')
    for panel in panels:
        builder.with_panel(panel)
    dashboard_model = builder.build()
    # The SDK gives every variable the settings of an interval, which Grafana's schema rejects.
    for variable_model in dashboard_model.templating.list_val or []:
        variable_model.auto = variable_model.auto_min = variable_model.auto_count = None
    return dashboard_model
