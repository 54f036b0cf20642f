-- How many equal units a regime's followers are worth to a normal interval. The weights are about lognormal, so the
-- square of their skewness, on which the interval's error depends, grows as the cube of the variance's inflation.
{% macro worth(units, inflation) %}{{ units }} / pow({{ inflation }}, 3){% endmacro %}
