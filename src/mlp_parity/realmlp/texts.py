"""What the estimators' docstrings share."""

SUMMARY_TEXT = """
    This is RealMLP-TD (Holzmüller, Grinsztajn and Steinwart, 2024). It takes tables as they come,
    with text, categories, dates and gaps, and its defaults are tuned. All the epochs run, and the
    one that does best on held-out rows is kept.
"""

PARAMETERS_TEXT = """
    epochs : int, default=256
        Passes over the training rows. The schedules stretch over them, so fewer is the way to
        save time.
    passes_per_epoch : int, default=1
        Make each epoch this many passes. On a small table, validating costs as much as a pass.
    batch_size : int, default=256
        Rows in a step.
    batch_size_predict : int, default=1024
        Rows that are validated or predicted at once.
    drop_last : bool, default=True
        Skip an epoch's incomplete last batch.
    betas : pair of float, default=(0.9, 0.95)
        The decay of Adam's first and second moments.
    n_hidden_layers : int, default=3
        Hidden blocks, which may be 0.
    hidden_width : int, default=256
        The units of each.
    use_parametric_act : bool, default=True
        Learn each unit's blend of the identity and `act`.
    p_drop : float, default=0.15
        The dropout probability, before its schedule.
    wd : float, default=0.02
        Decoupled weight decay, before its schedule. The dense layers' biases are not decayed.
    lr_sched : {"coslog4", "flat_cos", "cos", "linear", "constant"}, default="coslog4"
        The schedule of `lr`. The default rises and falls in four ever longer cycles.
    p_drop_sched, wd_sched : str, default="flat_cos"
        The schedules of `p_drop` and `wd`, from the same five.
    bias_lr_factor, act_lr_factor, plr_lr_factor : float, default=0.1
        Factors on the rate of the biases, of the blends and of the numeric embeddings.
    add_front_scale : bool, default=True
        Learn a scale for each feature, before the first hidden block.
    scale_lr_factor : float, default=6.0
        The factor on that scale's rate.
    init_scale : float, default=1.0
        Multiplies the initial front scale and output layer. From well below 1, a network starts
        nearly constant and takes up the strongest columns first.
    num_emb_type : {"pbld", "pblrd", "pl", "plr", "none"}, default="pbld"
        The periodic embedding of each number. "pbld" learns phases and keeps the raw value, "pl"
        pairs cosines with sines, and an "r" adds a ReLU.
    plr_sigma : float, default=0.1
        The spread of its initial frequencies.
    plr_hidden_1, plr_hidden_2 : int, default=16 and 4
        Its periodic features and its outputs, for each column.
    rank_numbers : bool, default=False
        Replace each number by the normal score of its rank, which evens out a skewed column.
    n_components : int, default=0
        Add up to this many principal components of the numeric columns as further numbers. They
        bring out small differences between columns that are closely correlated.
    max_inputs : int, optional
        Show each network only this many inputs: those that a few boosted trees, fitted to its
        training rows, gain most from. Each number, component, one-hot column or embedded category
        is one.
    n_trees, tree_depth : int, default=0 and 3
        Fit this many boosted trees, up to 10 deep, to the training rows, and embed each one's leaf
        as a further category. They bring out thresholds, which a smooth network is slow to find.
    max_one_hot_cat_size : int, default=9
        A category with fewer levels than this is one-hot coded, and others are embedded. If it is
        negative, all are one-hot coded.
    embedding_size : int, default=8
        The width of a category's embedding.
    validation_fraction : float, default=0.2
        The share of rows held out to choose the epoch, unless `fit` is given `X_val`. With 0, all
        rows are trained on and the last epoch is kept.
    validation_metric : str or scorer, optional
        A scikit-learn scorer or its name, which then chooses the epoch and counts for `patience`.
    patience : int, optional
        Stop after this many epochs without a gain on the held-out rows. A small value tends to
        stop before the best cycle of the default schedule.
    min_delta : float, default=0.0
        A gain must exceed this to count for `patience`.
    n_members : int, default=1
        Average this many networks, each with its own seed and hold-out.
    optimizer : callable, optional
        Called with the parameter groups, it returns a `torch.optim.Optimizer` to use in place of
        Adam. Its rate is replaced by `lr`'s schedule, and it may have no weight decay of its own.
    callbacks : list of lightning.Callback, optional
        With these a Lightning `Trainer` drives the same steps. It logs `train_loss`, `val_loss`
        and `val_error`, and its module's `model` is the network.
    progress_bar : bool, default=False
        Show a bar over the epochs.
"""

COMMON_PARAMETERS_TEXT = """
    categorical_features : list of names, of positions or of a flag for each column, optional
        Columns to read as categories whatever they hold, such as numeric codes.
    n_jobs : int, optional
        joblib's workers for the members; by default a thread for each core. The result is the same.
    device : str or torch.device, default="cpu"
        Where to train. The fitted model always predicts on the CPU.
    random_state : int, numpy.random.RandomState or None, default=None
        Decides the hold-out, the initial weights, the shuffles and dropout.
"""

CLASS_WEIGHT_TEXT = """
    class_weight : dict or "balanced", optional
        A weight for each label, in the loss and in the validation error. A scorer gets none.
"""

ATTRIBUTES_TEXT = """
    n_features_in_ : int
        The columns of `X`.
    feature_names_in_ : ndarray of str
        Their names, if they had any.
    is_categorical_ : ndarray of bool
        Which of them were read as categories.
    n_iter_, best_epoch_ : int
        The first member's epochs, and the one that was kept, counted from 1.
    loss_curve_ : list of float
        Its training loss in each epoch.
    validation_loss_curve_, validation_errors_ : list of float or None
        Its loss and its error (RMSE, or the share misclassified) on the held-out rows.
    histories_ : list
        For each member, its `losses`, `validation_losses`, `validation_errors`, `best_epoch` and,
        with `validation_metric`, its `validation_scores`.
"""

ROWS_TEXT = """
    X : DataFrame, array or list of rows
        The fitted columns. Those of a DataFrame are matched by name.
"""
