// Grafana's own types, as JSON can satisfy them. The test suite appends each dashboard to this file.
import type * as schema from "@grafana/schema";
import type * as heatmap from "@grafana/schema/dist/esm/raw/composable/heatmap/panelcfg/x/HeatmapPanelCfg_types.gen";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as timeseries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

/** An enum's member becomes its value. */
type Json<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;

/** The schema leaves a panel's options open, so each type of panel names its own. */
type Panel<Type, Options, Custom> = Omit<schema.Panel, "type" | "options" | "fieldConfig"> & {
  type: Type;
  options: Partial<Options>;
  fieldConfig: Omit<schema.FieldConfigSource, "defaults"> & {
    defaults: Omit<schema.FieldConfig, "custom"> & { custom?: Custom };
  };
};

export type Dashboard = Json<
  Omit<schema.Dashboard, "panels" | "annotations"> & {
    /** The schema leaves an annotation's query to its data source. */
    annotations: { list: Array<schema.AnnotationQuery & { expr: string }> };
    panels: Array<
      | Panel<"heatmap", heatmap.Options, heatmap.FieldConfig>
      | Panel<"stat", stat.Options, never>
      | Panel<"table", table.Options, table.FieldConfig>
      | Panel<"timeseries", timeseries.Options, timeseries.FieldConfig>
    >;
  }
>;
