slice_name: Errors and warnings
viz_type: big_number_total
params: {viz_type: big_number_total, metric: problems, y_axis_format: ',d', header_font_size: 0.6}
uuid: aefe7a21-f8a7-56a9-8fd8-a3bcde247157
dataset_uuid: 38aa25e3-9131-5ba7-908f-05af974bb15a
version: 1.0.0
