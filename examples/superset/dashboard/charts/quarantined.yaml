slice_name: Quarantined files
viz_type: big_number_total
params: {viz_type: big_number_total, metric: quarantined, y_axis_format: ',d', header_font_size: 0.6}
uuid: cdb0fe4b-cac7-57c2-9ef1-ff424b2e234a
dataset_uuid: e431efd4-2113-5842-8c23-9b67cc0984ed
version: 1.0.0
