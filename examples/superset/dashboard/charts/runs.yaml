slice_name: Runs
viz_type: big_number_total
params: {viz_type: big_number_total, metric: runs, y_axis_format: ',d', header_font_size: 0.6}
uuid: f8b02e2f-f0d7-5321-b9e0-d4ee9b197002
dataset_uuid: c8bea45b-dbd9-5654-bd99-ad0e367c6580
version: 1.0.0
