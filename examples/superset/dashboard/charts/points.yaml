slice_name: Points
viz_type: big_number_total
params: {viz_type: big_number_total, metric: total_points, y_axis_format: ',d', header_font_size: 0.6}
uuid: 9fc60af7-3d22-5335-87d5-72112459efa7
dataset_uuid: c8bea45b-dbd9-5654-bd99-ad0e367c6580
version: 1.0.0
