// The types that a dashboard's JSON must have. All are Grafana's own, but for the Prometheus query
// and annotation, which its schema package does not hold.

import type * as grafana from "@grafana/schema";
import type * as heatmap from "@grafana/schema/dist/esm/raw/composable/heatmap/panelcfg/x/HeatmapPanelCfg_types.gen";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as timeseries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

/** A type as JSON writes it: each string enum as its values. */
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

interface Target extends grafana.DataQuery {
  expr: string;
  legendFormat?: string;
  format?: "time_series" | "table" | "heatmap";
  interval: string;
  instant?: boolean;
  range?: boolean;
}

interface Annotation extends grafana.AnnotationQuery {
  expr: string;
  step: string;
  titleFormat: string;
  textFormat: string;
  useValueForTime: boolean;
}

type Field<Custom> = Omit<grafana.FieldConfig, "custom"> & { custom?: Partial<Custom> };

/** An override names a key of the field's config, or after "custom." one of the panel's own. */
type Property<Config, Prefix extends string = ""> = {
  [K in keyof Config & string]-?: { id: `${Prefix}${K}`; value: Config[K] };
}[keyof Config & string];

interface Panel<Type, Options, Custom> extends Omit<grafana.Panel, "type" | "options" | "fieldConfig" | "targets"> {
  type: Type;
  options: Options;
  targets: Target[];
  fieldConfig: {
    defaults: Field<Custom>;
    overrides: {
      matcher: grafana.MatcherConfig;
      properties: (Property<Field<Custom>> | Property<Custom, "custom.">)[];
    }[];
  };
}

export type Dashboard = Json<
  Omit<grafana.Dashboard, "panels" | "annotations"> & {
    annotations: { list: Annotation[] };
    panels: (
      | grafana.RowPanel
      | Panel<"heatmap", heatmap.Options, heatmap.FieldConfig>
      | Panel<"stat", stat.Options, Record<never, never>>
      | Panel<"table", table.Options, table.FieldConfig>
      | Panel<"timeseries", timeseries.Options, timeseries.FieldConfig>
    )[];
  }
>;
