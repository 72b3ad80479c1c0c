dashboard_title: Training runs
slug: runlake
published: true
uuid: 6445a5db-5da2-54f2-ac3a-49b0e5f49af6
version: 1.0.0
metadata:
  color_scheme: supersetColors
  cross_filters_enabled: false
  filter_bar_orientation: HORIZONTAL
  native_filter_configuration:
  - id: NATIVE_FILTER-run
    type: NATIVE_FILTER
    name: Run
    filterType: filter_select
    targets:
    - datasetUuid: c8bea45b-dbd9-5654-bd99-ad0e367c6580
      column: {name: run}
    controlValues: {multiSelect: true, enableEmptyFilter: false, searchAllOptions: true, sortAscending: true}
    defaultDataMask:
      extraFormData: {}
      filterState: {}
    cascadeParentIds: []
    scope:
      rootPath: [ROOT_ID]
      excluded: [4, 9, 10]
position:
  DASHBOARD_VERSION_KEY: v2
  ROOT_ID:
    id: ROOT_ID
    type: ROOT
    children: [GRID_ID]
  GRID_ID:
    id: GRID_ID
    type: GRID
    children: [ROW-1, ROW-2, ROW-3, ROW-4]
    parents: [ROOT_ID]
  ROW-1:
    id: ROW-1
    type: ROW
    children: [CHART-runs, CHART-points, CHART-problems, CHART-quarantined]
    parents: [ROOT_ID, GRID_ID]
    meta: {background: BACKGROUND_TRANSPARENT}
  CHART-runs:
    id: CHART-runs
    type: CHART
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-1]
    meta: {chartId: 1, uuid: f8b02e2f-f0d7-5321-b9e0-d4ee9b197002, width: 3, height: 16}
  CHART-points:
    id: CHART-points
    type: CHART
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-1]
    meta: {chartId: 2, uuid: 9fc60af7-3d22-5335-87d5-72112459efa7, width: 3, height: 16}
  CHART-problems:
    id: CHART-problems
    type: CHART
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-1]
    meta: {chartId: 3, uuid: aefe7a21-f8a7-56a9-8fd8-a3bcde247157, width: 3, height: 16}
  CHART-quarantined:
    id: CHART-quarantined
    type: CHART
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-1]
    meta: {chartId: 4, uuid: cdb0fe4b-cac7-57c2-9ef1-ff424b2e234a, width: 3, height: 16}
  ROW-2:
    id: ROW-2
    type: ROW
    children: [CHART-train_loss, CHART-eval_loss]
    parents: [ROOT_ID, GRID_ID]
    meta: {background: BACKGROUND_TRANSPARENT}
  CHART-train_loss:
    id: CHART-train_loss
    type: CHART
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-2]
    meta: {chartId: 5, uuid: 13a1a50d-594b-595a-b760-3e4edfc3b0af, width: 6, height: 54}
  CHART-eval_loss:
    id: CHART-eval_loss
    type: CHART
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-2]
    meta: {chartId: 6, uuid: 4e9e3bd2-7580-5e2e-b24b-f0d56b6ce901, width: 6, height: 54}
  ROW-3:
    id: ROW-3
    type: ROW
    children: [CHART-leaderboard, CHART-findings]
    parents: [ROOT_ID, GRID_ID]
    meta: {background: BACKGROUND_TRANSPARENT}
  CHART-leaderboard:
    id: CHART-leaderboard
    type: CHART
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-3]
    meta: {chartId: 7, uuid: d464abd3-8721-5ec7-8f64-609c7660a332, width: 6, height: 44}
  CHART-findings:
    id: CHART-findings
    type: CHART
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-3]
    meta: {chartId: 8, uuid: fb98225e-a1a2-50c0-9274-b548e1aa2e44, width: 6, height: 44}
  ROW-4:
    id: ROW-4
    type: ROW
    children: [CHART-loads, CHART-files]
    parents: [ROOT_ID, GRID_ID]
    meta: {background: BACKGROUND_TRANSPARENT}
  CHART-loads:
    id: CHART-loads
    type: CHART
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-4]
    meta: {chartId: 9, uuid: f6ba0ebb-86d3-53f6-86cb-26300bd9c871, width: 7, height: 24}
  CHART-files:
    id: CHART-files
    type: CHART
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-4]
    meta: {chartId: 10, uuid: a98f4489-55ce-5bde-8ae2-4412bcfdc21a, width: 5, height: 24}
